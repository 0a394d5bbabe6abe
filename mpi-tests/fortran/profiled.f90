! Makes calls with and without a buffer, through both modules and under both names.
subroutine modern()
  use mpi_f08
  integer :: n = 0
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Bcast(n, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
  call MPI_Comm_size(MPI_COMM_WORLD, n)
end subroutine

program profiled
  use mpi
  integer :: e, n = 0
  call MPI_Init(e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call PMPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Bcast(n, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, e)
  call modern()
  call MPI_Finalize(e)
end program
