/* What the library says about its kinds of memory. */
#ifndef MPICH
#include <mpi-ext.h>
#endif

#define KINDS_KEY "mpi_memory_alloc_kinds"
#define ASSERTION_KEY "mpi_assert_memory_alloc_kinds"

/* Empty if there is no such key. */
static const char *value_of(MPI_Info info, const char *key) {
    static char value[200];
    int room = sizeof value, is_set;
    OK(MPI_Info_get_string(info, key, &room, value, &is_set));
    return is_set ? value : "";
}

static void expect_cuda(MPI_Info info, const char *whose) {
    char list[210];
    snprintf(list, sizeof list, ",%s,", value_of(info, KINDS_KEY));
    CHECK(strstr(list, ",cuda,") && strstr(list, ",mpi,") && strstr(list, ",system,") && !strstr(list, "rocm") &&
              !strstr(list, "level_zero"),
          "%s lists %s", whose, list);
    if (info != MPI_INFO_ENV) MPI_Info_free(&info);
}

static void assert_kinds(const char *kinds, int is_supported) {
    MPI_Info info;
    MPI_Comm comm;
    MPI_Info_create(&info), MPI_Info_set(info, ASSERTION_KEY, kinds);
    OK(MPI_Comm_dup_with_info(WORLD, info, &comm));
    MPI_Info_free(&info), MPI_Comm_get_info(comm, &info);
    const char *kept = value_of(info, ASSERTION_KEY);
    CHECK(!strcmp(kept, is_supported ? kinds : ""), "asserting '%s' left '%s'", kinds, kept);
    MPI_Info_free(&info), MPI_Comm_free(&comm);
}

static void test_queries(void) {
    CHECK(MPIX_Query_cuda_support() == 1, "CUDA is denied");
#ifndef MPICH
    CHECK(MPIX_Query_rocm_support() == 0, "ROCm is claimed");
#endif
#ifndef OPEN_MPI
    CHECK(MPIX_Query_hip_support() == 0 && MPIX_Query_ze_support() == 0, "HIP or Level Zero is claimed");
    static const int types[] = {MPIX_GPU_SUPPORT_CUDA, MPIX_GPU_SUPPORT_ZE, MPIX_GPU_SUPPORT_HIP};
    for (int i = 0; i < COUNT(types); i++) {
        int answer = -1;
        OK(MPIX_GPU_query_support(types[i], &answer));
        CHECK(answer == (i == 0), "GPU type %d: %d", types[i], answer);
    }
#endif
    MPI_Info info;
    MPI_Session session;
    MPI_File file = open_scratch_file(WORLD);
    Window w = open_window(NULL, 0, 0);
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    expect_cuda(MPI_INFO_ENV, "MPI_INFO_ENV");
    OK(MPI_Comm_get_info(WORLD, &info)), expect_cuda(info, "a communicator");
    OK(MPI_Win_get_info(w.win, &info)), expect_cuda(info, "a window");
    OK(MPI_File_get_info(file, &info)), expect_cuda(info, "a file");
    OK(MPI_Session_get_info(session, &info)), expect_cuda(info, "a session");
    OK(MPI_Session_finalize(&session)), OK(MPI_File_close(&file)), close_window(&w);
    static const char *const supported[] = {"cuda", "cuda:device", "cuda:managed", "cuda:host", "system,cuda:device"};
    for (int i = 0; i < COUNT(supported); i++) assert_kinds(supported[i], 1);
    assert_kinds("rocm", 0), assert_kinds("cuda,rocm:device", 0), assert_kinds("cuda:texture", 0);
}
