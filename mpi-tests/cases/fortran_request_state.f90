! ranks: 1
! abis: standard
! A generalised request keeps the value of its extra_state, though the variable changes or ends.
module callbacks
  use mpi_f08
  implicit none
contains
  subroutine query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    type(MPI_Status) :: status
    integer :: ierror
    call MPI_Status_set_elements(status, MPI_BYTE, int(state), ierror)
  end subroutine

  subroutine keep(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_down(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    state = state - 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    ierror = MPI_SUCCESS
  end subroutine

  type(MPI_Request) function started(number) result(request)
    integer, intent(in) :: number
    call MPI_Grequest_start(query, keep, cancel, int(10 * number, MPI_ADDRESS_KIND), request)
    call MPI_Grequest_complete(request)
  end function
end module

program request_state
  use callbacks
  type(MPI_Request) :: requests(3)
  type(MPI_Status) :: statuses(3)
  integer(MPI_ADDRESS_KIND), volatile :: counter

  call MPI_Init()
  requests = [(started(i), i = 1, 3)]
  call MPI_Waitall(3, requests, statuses)
  do i = 1, 3
    call MPI_Get_count(statuses(i), MPI_BYTE, n)
    if (n /= 10 * i) error stop 'a state that was a temporary'
  end do

  counter = 1
  call MPI_Grequest_start(query, count_down, cancel, counter, requests(1))
  call MPI_Grequest_complete(requests(1))
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  if (counter /= 0) error stop 'a state that a callback changes'
  call MPI_Finalize()
  print '(a)', 'PASS fortran_request_state'
end program
