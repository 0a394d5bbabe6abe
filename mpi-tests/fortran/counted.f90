! Prints the walks of counter.c up to the first calls, and in the same calls again.
program counted
  use mpi
  implicit none
  integer, external :: walks
  integer, save :: static(4) = 0
  integer, allocatable :: heap(:)
  integer :: e

  allocate (heap(4))
  call MPI_Init(e)
  call exchange()
  print '(i0)', walks()
  call exchange()
  print '(i0)', walks()
  call MPI_Finalize(e)

contains

  recursive subroutine exchange()
    integer :: stack(4), status(MPI_STATUS_SIZE)
    call MPI_Sendrecv(static, 4, MPI_INTEGER, 0, 0, heap, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, status, e)
    call MPI_Sendrecv(heap, 4, MPI_INTEGER, 0, 0, stack, 4, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
    call MPI_Allreduce(MPI_IN_PLACE, stack, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, e)
  end subroutine
end program
