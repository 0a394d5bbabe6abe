! Hands a communicator to HDF5's Fortran library, which creates a file with it.
program parallel
  use hdf5
  use mpi_f08
  implicit none
  integer(hid_t) :: access, file
  integer :: e, rank, total, length
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call h5open_f(e)
  call h5pcreate_f(H5P_FILE_ACCESS_F, access, e)
  call h5pset_fapl_mpio_f(access, MPI_COMM_WORLD%MPI_VAL, MPI_INFO_NULL%MPI_VAL, e)
  if (e /= 0) error stop 'access'
  call h5fcreate_f('empty.h5', H5F_ACC_TRUNC_F, file, e, access_prp=access)
  if (e /= 0) error stop 'create'
  call h5fclose_f(file, e)
  call h5close_f(e)

  total = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Get_library_version(version, length)
  if (rank == 0) print '(a, " sum ", i0)', version(:5), total
  call MPI_Finalize()
end program
