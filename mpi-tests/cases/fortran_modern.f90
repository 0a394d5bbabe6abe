! ranks: 2
! Typed handles, optional arguments, callbacks and MPI_Sizeof, through `use mpi_f08`.
module handlers
  use mpi_f08
  implicit none
  integer :: caught = MPI_SUCCESS, frees = 0
contains
  subroutine catch(comm, code)
    type(MPI_Comm) :: comm
    integer :: code
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(code, caught)
  end subroutine

  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: ierror
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state), ierror)
  end subroutine

  subroutine release(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    frees = frees + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    ierror = MPI_SUCCESS
  end subroutine
end module

program modern
  use handlers
  use, intrinsic :: iso_c_binding
  implicit none
  type(MPI_Errhandler) :: errhandler
  type(MPI_Request) :: request
  type(MPI_Status) :: status
  type(c_ptr) :: detached
  class(*), allocatable :: anything, another
  integer :: space(1000)
  integer(MPI_ADDRESS_KIND) :: address
  integer :: rank, e, n, grid(4, 3)
  complex(8) :: numbers(2, 2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)

  call MPI_Comm_create_errhandler(catch, errhandler)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, errhandler)
  call MPI_Send(n, 1, MPI_INTEGER, 99, 0, MPI_COMM_WORLD, e)
  if (e == MPI_SUCCESS .or. caught /= MPI_ERR_RANK) error stop 'an error handler'

  grid = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, grid(2, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  if (any(grid(2, :) /= 3) .or. any(grid(3, :) /= rank + 1)) error stop 'a row in place'

  call MPI_Grequest_start(query, release, cancel, 17_MPI_ADDRESS_KIND, request)
  call MPI_Grequest_complete(request)
  call MPI_Wait(request, status)
  call MPI_Get_count(status, MPI_INTEGER, n)
  if (n /= 17 .or. frees /= 1 .or. request /= MPI_REQUEST_NULL) error stop 'a generalised request'

  call MPI_Get_address(space, address)
  call MPI_Buffer_attach(space, 4000)
  call MPI_Buffer_detach(detached, n)
  if (n /= 4000 .or. transfer(detached, address) /= address) error stop 'a detached buffer'

  call MPI_Sizeof(numbers, n, e)
  if (n /= 16) error stop 'MPI_Sizeof'

  allocate(anything, source=MPI_COMM_SELF)
  allocate(another, source=anything)
  if (storage_size(another) /= 32 .or. .not. same_type_as(anything, another)) error stop 'a polymorphic handle'
  deallocate(another)
  allocate(another, source=MPI_INTEGER)
  if (same_type_as(anything, another)) error stop 'two types of handle'

  call MPI_Finalize()
  if (rank == 0) print '(a)', 'PASS fortran_modern'
end program
