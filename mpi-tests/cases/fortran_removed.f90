! ranks: 1
! The removed MPI_Address gives default integers, although the stack, the heap and static data lie terabytes apart.
program removed
  implicit none
  include 'mpif.h'
  integer :: e

  call MPI_Init(e)
  call scattered()
  call many()
  call MPI_Finalize(e)
  print '(a)', 'PASS fortran_removed'

contains

  recursive subroutine scattered()
    integer, save, volatile :: static
    integer, volatile :: stack
    integer, allocatable, volatile :: large(:)
    integer :: places(3), got(3), datatype

    allocate (large(10000000))
    static = 1
    stack = 2
    large(1) = 3
    call MPI_Address(static, places(1), e)
    call MPI_Address(stack, places(2), e)
    call MPI_Address(large(1), places(3), e)

    call MPI_Type_struct(3, [1, 1, 1], places, [MPI_INTEGER, MPI_INTEGER, MPI_INTEGER], datatype, e)
    call gather(MPI_BOTTOM, datatype, got, 3)
    if (any(got /= [1, 2, 3])) error stop 'addresses from MPI_BOTTOM'

    call MPI_Type_hindexed(3, [1, 1, 1], less(places(3:1:-1), places(2)), MPI_INTEGER, datatype, e)
    call gather(stack, datatype, got, 3)
    if (any(got /= [3, 2, 1])) error stop 'addresses from a distant variable'

    call MPI_Type_hvector(2, 1, less(places(2), places(1)), MPI_INTEGER, datatype, e)
    call gather(static, datatype, got, 2)
    if (any(got(:2) /= [1, 2])) error stop 'a stride between distant variables'

    large(2:3) = [4, 5]
    call MPI_Type_hindexed(2, [1, 1], [8, 0], MPI_INTEGER, datatype, e)
    call gather(large(1), datatype, got, 2)
    if (any(got(:2) /= [5, 3])) error stop 'plain displacements'
  end subroutine

  subroutine many()
    integer, parameter :: n = 50000
    integer, allocatable, volatile :: values(:)
    integer, allocatable :: places(:), lengths(:), got(:)
    integer :: i, round, datatype

    allocate (values(n), places(n), lengths(n), got(n))
    lengths = 1
    do round = 1, 3
      do i = 1, n
        values(i) = i + round
        call MPI_Address(values(i), places(i), e)
      end do
      call MPI_Type_hindexed(n, lengths, places, MPI_INTEGER, datatype, e)
      call gather(MPI_BOTTOM, datatype, got, n)
      if (any(got /= values)) error stop 'many addresses from MPI_BOTTOM'
      call MPI_Type_hindexed(n, lengths, less(places, places(1)), MPI_INTEGER, datatype, e)
      call gather(values(1), datatype, got, n)
      if (any(got /= values)) error stop 'many addresses from the first'
    end do
  end subroutine

  elemental integer function less(address, origin)
    integer, intent(in) :: address, origin
    less = address - origin
  end function

  subroutine gather(origin, datatype, got, count)
    integer :: origin, datatype, count, got(count)
    call MPI_Type_commit(datatype, e)
    call MPI_Sendrecv(origin, 1, datatype, 0, 0, got, count, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
    call MPI_Type_free(datatype, e)
  end subroutine
end program
