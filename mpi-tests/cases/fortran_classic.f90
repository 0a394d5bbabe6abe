! ranks: 3
! Sentinels, strings, arrays of handles, callbacks and quad precision, through `use mpi`.
program classic
  use mpi
  implicit none
  integer :: e, rank, ranks, op, key, info, copy, index, length, sum, i
  integer :: requests(2), status(MPI_STATUS_SIZE), types(3), counts(3), places(3), sent(3), got(3)
  integer(MPI_ADDRESS_KIND) :: value, address(1)
  character(MPI_MAX_OBJECT_NAME) :: name
  character(8) :: text
  ! Not every flang has quad precision.
  integer, parameter :: widest = merge(16, 8, selected_real_kind(33) == 16)
  real(widest), parameter :: near_one = 1 + 2.0_widest**(13 - digits(1.0_widest))
  real(widest) :: quad
  logical :: flag
  external :: add

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)

  quad = near_one
  call MPI_Allreduce(MPI_IN_PLACE, quad, 1, merge(MPI_REAL16, MPI_REAL8, widest == 16), MPI_SUM, MPI_COMM_WORLD, e)
  call check(quad == ranks * near_one, 'a sum in quad precision')

  call MPI_Op_create(add, .true., op, e)
  call MPI_Allreduce(rank, sum, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
  call check(sum == 3, 'an operation of the user')

  got = -1
  requests(1) = MPI_REQUEST_NULL
  call MPI_Get_address(got(2), address(1), e)
  call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], types(1), e)
  call MPI_Type_commit(types(1), e)
  call MPI_Irecv(MPI_BOTTOM, 1, types(1), rank, 5, MPI_COMM_WORLD, requests(2), e)
  call MPI_Send(sum, 1, MPI_INTEGER, rank, 5, MPI_COMM_WORLD, e)
  call MPI_Waitany(2, requests, index, status, e)
  call MPI_F_sync_reg(got)
  call check(index == 2 .and. all(requests == MPI_REQUEST_NULL), 'the index of a request')
  call check(status(MPI_TAG) == 5 .and. all(got == [-1, 3, -1]), 'a receive at MPI_BOTTOM')

  types = MPI_INTEGER
  counts = 1
  places = [0, 4, 8]
  sent = [(10 * rank + i, i = 0, 2)]
  call MPI_Alltoallw(sent, counts, places, types, got, counts, places, types, MPI_COMM_WORLD, e)
  call check(all(got == [0, 10, 20] + rank), 'an array of datatypes')

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_MPI_ADDRESS_KIND**40, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
  call MPI_Comm_get_attr(copy, key, value, flag, e)
  call check(flag .and. value == 2_MPI_ADDRESS_KIND**40, 'a copied attribute')
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, flag, e)
  call check(flag .and. value == MPI_PROC_NULL, 'a predefined attribute')

  call MPI_Comm_set_name(copy, ' a name  ', e)
  call MPI_Comm_get_name(copy, name, length, e)
  call check(name == ' a name' .and. length == 7, 'blanks in a name')
  call MPI_Info_create(info, e)
  call MPI_Info_set(info, ' key ', ' value ', e)
  text = 'as it is'
  call MPI_Info_get(info, 'absent', 8, text, flag, e)
  call check(.not. flag .and. text == 'as it is', 'an absent key')
  call MPI_Info_get(info, 'key', 8, text, flag, e)
  call check(flag .and. text == 'value', 'blanks in a hint')

  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'PASS fortran_classic'
contains
  subroutine check(holds, what)
    logical :: holds
    character(*) :: what
    if (.not. holds) error stop what
  end subroutine
end program

subroutine add(input, inout, length, datatype)
  use mpi
  implicit none
  integer :: length, datatype, input(length), inout(length)
  if (datatype /= MPI_INTEGER) error stop 'the datatype in a callback'
  inout = inout + input
end subroutine
