! ranks: 2
! abis: standard mpich
! Array sections in mpi_f08 are used in place, also by nonblocking, persistent and one-sided calls.
program sections
  use mpi_f08
  implicit none
  integer, asynchronous :: a(7, 6), expected(7, 6), line(12), window(12)
  integer :: rank, other, n, round, i, e, class
  type(MPI_Request) :: request
  type(MPI_Datatype) :: triple
  type(MPI_Win) :: win

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = 1 - rank
  line = [(i, i = 1, 12)]

  ! Every count, into a section that runs backwards in one dimension.
  do n = 0, 12
    a = 0
    expected = 0
    expected(7:1:-2, 2:6:2) = reshape(merge(line, 0, line <= n), [4, 3])
    call MPI_Irecv(a(7:1:-2, 2:6:2), n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, request)
    call MPI_Send(line, int(n, MPI_COUNT_KIND), MPI_INTEGER, other, 0, MPI_COMM_WORLD)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(a /= expected)) error stop 'a partial receive'
  end do

  ! An item that spans several elements.
  a = 0
  call MPI_Type_contiguous(3, MPI_INTEGER, triple)
  call MPI_Type_commit(triple)
  call MPI_Irecv(a(7:1:-2, 2:6:2), 4, triple, other, 0, MPI_COMM_WORLD, request)
  call MPI_Send(line, 12, MPI_INTEGER, other, 0, MPI_COMM_WORLD)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(a /= expected)) error stop 'items of three elements'

  a = rank + 1
  call MPI_Iallgather(a(1, 1:3), 3, MPI_INTEGER, a(2, :), 3, MPI_INTEGER, MPI_COMM_WORLD, request)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  if (any(a(2, :) /= [1, 1, 1, 2, 2, 2]) .or. any(a(3, :) /= rank + 1)) error stop 'a gather'

  call MPI_Allreduce_init(a(1, :), a(3, :), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
  do round = 1, 3
    a(1, :) = round * line(1:6)
    call MPI_Start(request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(a(3, :) /= 2 * round * line(1:6))) error stop 'a persistent reduction'
  end do
  call MPI_Request_free(request)

  window = line
  a = 0
  call MPI_Win_create(window, 48_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
  call MPI_Win_fence(0, win)
  call MPI_Get(a(7:1:-2, 2:6:2), 12, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 12, MPI_INTEGER, win)
  call MPI_Win_fence(0, win)
  call MPI_Win_free(win)
  if (any(a /= expected)) error stop 'a get'

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Send(a(1, :), 7, MPI_INTEGER, other, 0, MPI_COMM_WORLD, e)
  call MPI_Error_class(e, class)
  if (class /= MPI_ERR_COUNT) error stop 'a count beyond the section'

  call MPI_Finalize()
  if (rank == 0) print '(a)', 'PASS fortran_sections'
end program
