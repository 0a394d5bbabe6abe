! MPICH 5's extensions.
program extensions
  implicit none
  include 'mpif.h'
  logical, external :: MPIX_Request_is_complete
  integer :: comm, info, request
  integer :: e, code, class, answer
  integer(1) :: bytes(2) = [1_1, -2_1]
  character(8) :: digits
  logical :: flag
  interface
    integer(4) function takes_cuda() bind(c, name='MPIX_Query_cuda_support')
    end function
  end interface

  call MPI_Init(e)
  answer = -1
  call MPIX_Query_cuda_support(answer)
  if (answer /= takes_cuda()) error stop 'MPIX_Query_cuda_support'
  flag = answer == 0
  call MPIX_GPU_query_support(0, flag, e)
  if (flag .neqv. answer == 1) error stop 'MPIX_GPU_query_support'

  ! Only this communicator's handler returns.
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN, e)
  call MPIX_Isend_enqueue(bytes, 2, MPI_BYTE, 0, 0, comm, request, code)
  call MPI_Error_class(code, class, e)
  if (class /= MPI_ERR_UNSUPPORTED_OPERATION) error stop 'a call that Tutti lacks'

  call MPI_Irecv(answer, 1, MPI_INTEGER, 0, 0, comm, request, e)
  if (MPIX_Request_is_complete(request)) error stop 'complete too soon'
  call MPI_Ssend(class, 1, MPI_INTEGER, 0, 0, comm, e)
  if (.not. MPIX_Request_is_complete(request)) error stop 'not complete'
  call MPI_Wait(request, MPI_STATUS_IGNORE, e)

  call MPI_Info_create(info, e)
  call MPIX_Info_set_hex(info, 'key', bytes, 2, e)
  call MPI_Info_get(info, 'key', len(digits), digits, flag, e)
  print '(a)', trim(digits)
  call MPI_Finalize(e)
end program
