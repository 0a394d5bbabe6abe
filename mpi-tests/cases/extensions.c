// ranks: 2
// The vendors' extensions: those that Tutti has give true answers, and those that it lacks reach the right handler.
#include "check.h"
#include <dlfcn.h>
#ifndef MPICH
#include <mpi-ext.h>
#endif

static MPI_Comm blamed;
static int raised;

static void note(MPI_Comm *comm, int *code, ...) {
    blamed = *comm;
    MPI_Error_class(*code, &raised);
}

static void expect_lacking(int code, MPI_Comm comm) {
    CHECK(code != MPI_SUCCESS && raised == MPI_ERR_UNSUPPORTED_OPERATION && blamed == comm, "class %d", raised);
    raised = MPI_SUCCESS;
}

static void ask_for_devices(void) {
    int takes_cuda = MPIX_Query_cuda_support();
    CHECK(takes_cuda == (dlopen("libcuda.so.1", RTLD_LAZY) != NULL), "CUDA: %d", takes_cuda);
#ifndef MPICH
    CHECK(MPIX_Query_rocm_support() == 0, "ROCm");
#endif
#ifndef OPEN_MPI
    CHECK(MPIX_Query_hip_support() == 0 && MPIX_Query_ze_support() == 0, "HIP or Level Zero");
    int is_supported = 1;
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &is_supported);
    CHECK(is_supported == 0, "the general query");
#endif
#if defined(TUTTI) && (!MPIX_CUDA_AWARE_SUPPORT || !defined(MPIX_ROCM_AWARE_SUPPORT) || MPIX_ROCM_AWARE_SUPPORT)
#error "mpi-ext.h must claim CUDA, and deny ROCm"
#endif
}

#if defined(MPICH)
static void use_the_vendors(MPI_Comm comm) {
    MPIX_Stream stream;
    MPI_Request request;
    int flag = 1, got = -1;
    expect_lacking(MPIX_Stream_create(MPI_INFO_NULL, &stream), MPI_COMM_SELF);
    expect_lacking(MPIX_Isend_enqueue(&flag, 1, MPI_INT, 0, 0, comm, &request), comm);
    expect_lacking(PMPIX_Stream_recv_c(&flag, 1, MPI_INT, 0, 0, comm, 0, 0, MPI_STATUS_IGNORE), comm);
    expect_lacking(MPIX_Threadcomm_start(comm), comm);
    CHECK(MPIX_GPU_query_support(99, &flag) != MPI_SUCCESS && raised == MPI_ERR_ARG, "an unknown device");

    MPIX_Comm_test_threadcomm(comm, &flag);
    CHECK(!flag, "a communicator of threads");

    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, comm, &request);
    CHECK(!MPIX_Request_is_complete(request), "complete too soon");
    MPI_Barrier(comm);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, comm);
    while (!MPIX_Request_is_complete(request)) OK(MPIX_Stream_progress(MPIX_STREAM_NULL));
    CHECK(got == 1 - rank, "received %d", got);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Info info;
    char digits[8];
    MPI_Info_create(&info);
    MPIX_Info_set_hex(info, "key", "\x01\xfe", 2);
    MPI_Info_get(info, "key", sizeof digits - 1, digits, &flag);
    CHECK(flag && !strcmp(digits, "01FE"), "the digits are %s", digits);

    int class;
    MPI_Add_error_class(&class);
    OK(((int (*)(int))dlsym(RTLD_DEFAULT, "MPIX_Delete_error_class"))(class));
    CHECK(MPI_Remove_error_class(class) != MPI_SUCCESS, "the class is still there");
}
#elif defined(OPEN_MPI)
static void use_the_vendors(MPI_Comm comm) {
    char text[3][OMPI_AFFINITY_STRING_MAX];
    expect_lacking(OMPI_Affinity_str(OMPI_AFFINITY_LAYOUT_FMT, text[0], text[1], text[2]), MPI_COMM_SELF);

    // Open MPI 4's name, which the header of version 5 no longer has.
    __typeof__(MPI_Allreduce_init) *allreduce_init = dlsym(RTLD_DEFAULT, "MPIX_Allreduce_init");
    MPI_Request request;
    int sum = 21;
    allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == 42, "the sum is %d", sum);
}
#else
// MPICH's header for the standard ABI declares it.
int MPIX_Type_iov_len(MPI_Datatype, MPI_Count, MPI_Count *, MPI_Count *);

static void use_the_vendors(MPI_Comm comm) {
    MPI_Count length, bytes;
    expect_lacking(MPIX_Type_iov_len(MPI_INT, 4, &length, &bytes), MPI_COMM_SELF);
}
#endif

int main(void) {
    MPI_Errhandler handler;
    MPI_Comm comm;
    ask_for_devices();
    start();
    ask_for_devices();
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    use_the_vendors(comm);
    return finish(WORLD, "extensions");
}
