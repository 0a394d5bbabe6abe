! Sends and receives arrays of every shape that a compiler describes, and compares with Fortran's own assignment.
! The macro HEADER, MODULE or F08 chooses the binding. Only F08 may give a nonblocking call a section with gaps.
#ifdef F08
#define REQUEST type(MPI_Request)
#else
#define REQUEST integer
#endif

program shapes
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  type particle
    real(8) :: mass
    integer :: id, charge
  end type
  integer, target :: a(-1:4, 5, 0:3)
  integer :: b(-1:4, 5, 0:3), line(120), got(120), e, i, ranks
  integer, pointer :: view(:, :)
  integer, allocatable :: heap(:, :)
  type(particle), target :: particles(6)
  character(5) :: words(4)
  character(8) :: letters
  complex(8) :: z(5)
  real(8) :: parts(5)
  REQUEST :: request

  call MPI_Init(e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  line = [(i, i = 1, 120)]

#define WAIT call MPI_Wait(request, MPI_STATUS_IGNORE, e)
#define EXPECT(buffer, count, datatype) call MPI_Irecv(buffer, count, datatype, 0, 0, MPI_COMM_SELF, request, e)
#define SEND(buffer, count, datatype) call MPI_Send(buffer, count, datatype, 0, 0, MPI_COMM_SELF, e)
#ifdef F08
#define MOVE(from, to, count, datatype) EXPECT(to, count, datatype); SEND(from, count, datatype); WAIT
#else
#define MOVE(from, to, n, t) call MPI_Sendrecv(from, n, t, 0, 0, to, n, t, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
#endif

  a = 0
  b = 0
  MOVE(line, a(4:-1:-2, 2:4, ::3), 18, MPI_INTEGER)
  b(4:-1:-2, 2:4, ::3) = reshape(line, [3, 3, 2])
  if (any(a /= b)) error stop 'into three dimensions'
  MOVE(a(4:-1:-2, 4:2:-1, 3), got, 9, MPI_INTEGER)
  if (any(got(:9) /= reshape(b(4:-1:-2, 4:2:-1, 3), [9]))) error stop 'out of a reversed plane'
  MOVE(line(10:1:-1), got, 10, MPI_INTEGER)
  if (any(got(:10) /= line(10:1:-1))) error stop 'a stride of -1'
  MOVE(line([7, 3, 9]), got, 3, MPI_INTEGER)
  if (any(got(:3) /= [7, 3, 9])) error stop 'a vector subscript'
  MOVE(2 * line(::2), got, 60, MPI_INTEGER)
  if (any(got(:60) /= 2 * line(::2))) error stop 'an expression'
  MOVE(line(5:4), a(3:2, :, 1), 0, MPI_INTEGER)
  if (any(a /= b)) error stop 'an empty section'

  view(10:, -3:) => a(0, 1:5:2, 1:2)
  MOVE(line(21:), view, 5, MPI_INTEGER)
  b(0, 1:5:2, 1:2) = reshape([21, 22, 23, 24, 25, 0], [3, 2])
  if (any(a /= b)) error stop 'a part of a pointer'

  allocate(heap(3:5, -2:1), source=0)
  MOVE(line, heap(4, :), 4, MPI_INTEGER)
  if (any(heap(4, :) /= line(:4)) .or. sum(heap) /= 10) error stop 'a row of an allocatable'

  particles = particle(1.5d0, -1, -2)
  MOVE(line, particles(::2)%id, 3, MPI_INTEGER)
  if (any(particles%id /= [1, -1, 2, -1, 3, -1]) .or. any(particles%charge /= -2)) error stop 'a component'

  words = 'xxxxx'
  letters = 'abcdefgh'
  MOVE(letters, words(:)(2:3), 8, MPI_CHARACTER)
  if (any(words /= ['xabxx', 'xcdxx', 'xefxx', 'xghxx'])) error stop 'substrings'

  z = (0, -1)
  parts = line(:5)
  MOVE(parts, z%re, 5, MPI_REAL8)
  if (any(z /= cmplx(parts, -1, 8))) error stop 'real parts'

  a = 1
  b = 1
  call MPI_Allreduce(MPI_IN_PLACE, a(1, ::2, :), 12, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  b(1, ::2, :) = ranks
  if (any(a /= b)) error stop 'a reduction in place'

  ! No binding may copy these, which have no gaps.
  a = 0
  EXPECT(a(:, 2:3, 1), 12, MPI_INTEGER)
  SEND(line, 12, MPI_INTEGER)
  WAIT
  if (any(a(:, 2:3, 1) /= reshape(line, [6, 2]))) error stop 'whole columns'
  call expect_in_shape(a(:, :, 2))
  SEND(line, 30, MPI_INTEGER)
  WAIT
  if (any(a(:, :, 2) /= reshape(line, [6, 5]))) error stop 'an assumed shape'
  call expect_in_size(a(0, 1, 3))
  SEND(line, 20, MPI_INTEGER)
  WAIT
  if (any(reshape(a(:, :, 3), [21]) /= [0, line(:20)])) error stop 'an assumed size'

#ifndef HEADER
  call MPI_Sizeof(z(::2), i, e)
  if (i /= 16) error stop 'MPI_Sizeof of an array'
  call MPI_Sizeof(1_2, i, e)
  if (i /= 2) error stop 'MPI_Sizeof of a scalar'
#endif

  call MPI_Finalize(e)
  print '(a)', 'PASS'

contains

  subroutine expect_in_shape(buffer)
    integer :: buffer(:, :)
    EXPECT(buffer, size(buffer), MPI_INTEGER)
  end subroutine

  subroutine expect_in_size(buffer)
    integer :: buffer(4, *)
    EXPECT(buffer, 20, MPI_INTEGER)
  end subroutine
end program
