! Prints the library's name and the sum of 1 to the number of ranks.
program hello
  use mpi
  implicit none
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: library
  integer :: rank, length, total, ierror

  call MPI_Init(ierror)
  call MPI_Get_library_version(library, length, ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  total = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (rank == 0) print '(a, " sum ", i0)', library(1:5), total
  call MPI_Finalize(ierror)
end program
