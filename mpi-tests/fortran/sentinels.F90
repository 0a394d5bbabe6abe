! Passes every sentinel to MPI, and stops with the name of one that was taken for a plain variable.
! The macro HEADER, MODULE or F08 chooses the binding. With MAIN this is a program, and otherwise a plugin for host.c.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

subroutine exercise() bind(c)
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  integer :: e, ranks, total, got, sources, destinations, none(1)
  integer(MPI_ADDRESS_KIND) :: address(1)
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Comm) :: comm
  logical :: is_weighted
  real(8) :: before, after, tick

  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  total = 21
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
  if (total /= 21 * ranks) error stop 'MPI_IN_PLACE'

  got = 0
  call MPI_Get_address(got, address(1), e)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
  call MPI_Type_commit(absolute, e)
  call MPI_Sendrecv(total, 1, MPI_INTEGER, 0, 5, MPI_BOTTOM, 1, absolute, 0, 5, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
  call MPI_F_sync_reg(got)
  if (got /= total) error stop 'MPI_BOTTOM'
  if (any(transfer(MPI_STATUS_IGNORE, [0]) /= 0)) error stop 'MPI_STATUS_IGNORE'

  call MPI_Irecv(none, 1, MPI_INTEGER, 0, 6, MPI_COMM_SELF, requests(1), e)
  call MPI_Isend(total, 1, MPI_INTEGER, 0, 6, MPI_COMM_SELF, requests(2), e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  if (any(transfer(MPI_STATUSES_IGNORE, [0]) /= 0)) error stop 'MPI_STATUSES_IGNORE'

  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, MPI_INFO_NULL, &
                                      .false., comm, e)
  call MPI_Dist_graph_neighbors_count(comm, sources, destinations, is_weighted, e)
  if (is_weighted) error stop 'MPI_UNWEIGHTED'

  ! Only a mistake tells this one from an array: it has no weights for an edge.
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, e)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_WEIGHTS_EMPTY, 1, [0], MPI_WEIGHTS_EMPTY, &
                                      MPI_INFO_NULL, .false., comm, e)
  if (e == MPI_SUCCESS) error stop 'MPI_WEIGHTS_EMPTY'
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, e)

#ifdef AUTOMATIC
  call MPI_Comm_dup(MPI_COMM_SELF, comm, e)
  call MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0, e)
  call MPI_Bsend(total, 1, MPI_INTEGER, 0, 7, comm, e)
  call MPI_Recv(none, 1, MPI_INTEGER, 0, 7, comm, MPI_STATUS_IGNORE, e)
#endif

  MPI_ERRCODES_IGNORE(1) = 77
  call MPI_Comm_spawn('./child', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, comm, MPI_ERRCODES_IGNORE, e)
  if (MPI_ERRCODES_IGNORE(1) /= 77) error stop 'MPI_ERRCODES_IGNORE'
  if (arguments_of_child() /= 0) error stop 'MPI_ARGV_NULL'
  call MPI_Comm_spawn_multiple(1, ['./child'], MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, MPI_COMM_WORLD, comm, &
                               MPI_ERRCODES_IGNORE, e)
  if (arguments_of_child() /= 0) error stop 'MPI_ARGVS_NULL'

  before = clock()
  after = MPI_Wtime()
  tick = MPI_Wtick()
  if (.not. (after >= before - 1d-6)) error stop 'MPI_Wtime'
  if (.not. (clock() >= after - 1d-6)) error stop 'MPI_Wtime'
  if (.not. (tick > 1d-10 .and. tick < 0.1d0)) error stop 'MPI_Wtick'
  print '(a)', 'recognised'

contains

  integer function arguments_of_child() result(count)
    call MPI_Bcast(count, 1, MPI_INTEGER, 0, comm, e)
    call MPI_Comm_disconnect(comm, e)
  end function

  real(8) function clock()
    interface
      real(8) function in_c() bind(c, name='PMPI_Wtime')
      end function
    end interface
    clock = in_c()
  end function
end subroutine

#ifdef MAIN
program main
  interface
    subroutine exercise() bind(c)
    end subroutine
  end interface
  call MPI_Init(ierror)
  call exercise()
  call MPI_Finalize(ierror)
end program
#endif
