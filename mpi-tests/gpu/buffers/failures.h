/* A copy that fails becomes an MPI error with the driver's text. Nothing hangs, and later calls work. */

enum { FAILURE = CUDA_ERROR_ECC_UNCORRECTABLE };

static const char *const moment_names[] = {"at the call", "at the synchronisation"};
static long failures_before;

static void plan_failure(long nth, int when) { failures_before = driver.counts().failures, driver.fail_copy(nth, FAILURE, when); }

/* Returns whether the planned failure has happened, and checks that the call's result says so. */
static int expect_failure(int code) {
    int has_failed = driver.counts().failures > failures_before;
    driver.fail_copy(0, 0, 0);
    if (has_failed) CHECK(code && strstr(error_text(code), driver_text(FAILURE)), "the call gave: %s", error_text(code));
    return has_failed;
}

static void later_calls_work(void) {
    OK(MPI_Barrier(WORLD));
    pass_on_fresh(&first_gpu, DEVICE, DEVICE, 100, WORLD), pass_on_fresh(&first_gpu, DEVICE, DEVICE, 300007, WORLD);
}

/* Rank 0 sends to rank 1. A send that fails at its first copy may leave no message, so that receive is cancelled. */
static void failing_message(int victim, long nth, int when, long bytes, Kind other_kind) {
    scene("copy %ld of the %s fails %s, %ld bytes, other side in %s", nth, victim ? "receiver" : "sender",
          moment_names[when], bytes, kind_names[other_kind]);
    Buffer b = buffer(rank == victim ? DEVICE : other_kind, bytes);
    MPI_Request request;
    MPI_Status status;
    int code, has_failed = 0, is_cancelled = 0;
    if (rank == 0) load(&b, bytes, 0);
    plan_failure(rank == victim ? nth : 0, when);
    if (rank == 0) {
        has_failed = expect_failure(code = MPI_Send(b.p, bytes, MPI_BYTE, 1, 20, WORLD));
        if (victim == 0 && !has_failed) OK(code);
        OK(MPI_Send(&has_failed, 1, MPI_INT, 1, 21, WORLD));
    }
    if (rank == 1) {
        int sender_has_failed;
        OK(MPI_Irecv(b.p, bytes, MPI_BYTE, 0, 20, WORLD, &request));
        OK(MPI_Recv(&sender_has_failed, 1, MPI_INT, 0, 21, WORLD, MPI_STATUS_IGNORE));
        if (sender_has_failed && nth == 1) OK(MPI_Cancel(&request));
        has_failed = expect_failure(code = MPI_Wait(&request, &status));
        if (!code) MPI_Test_cancelled(&status, &is_cancelled);
        if (sender_has_failed) CHECK(code || is_cancelled, "the receive of a failed send succeeded");
        if (sender_has_failed || has_failed) excuse(&b, 0, bytes);
        else OK(code), write_noise(b.twin, bytes, 0);
    }
    /* Between two devices one side may do all the copying. */
    if (rank == victim && other_kind == HOST) CHECK(has_failed, "there was no such copy");
    RETIRE(b), later_calls_work();
}

static void failing_local_calls(int when) {
    enum { N = 1009 };
    Buffer device = buffer(DEVICE, 8 * N), host = buffer(HOST, 8 * N);
    MPI_File file = open_scratch_file(MPI_COMM_SELF);
    OK(MPI_File_write_at(file, 0, host.p, N, MPI_INT64_T, MPI_STATUS_IGNORE));
#define FAILS(call) (scene("%.20s fails %s", #call, moment_names[when]), plan_failure(1, when), CHECK(expect_failure(call), "no copy"))
    FAILS(MPI_Pack(device.p, N, MPI_INT64_T, host.p, 8 * N, &(int){0}, WORLD));
    FAILS(MPI_Unpack(host.p, 8 * N, &(int){0}, device.p, N, MPI_INT64_T, WORLD));
    FAILS(MPI_Reduce_local(host.p, device.p, N, MPI_INT64_T, MPI_SUM));
    FAILS(MPI_File_write_at(file, 0, device.p, N, MPI_INT64_T, MPI_STATUS_IGNORE));
    FAILS(MPI_File_read_at(file, 0, device.p, N, MPI_INT64_T, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    discard(&device), discard(&host), later_calls_work();
}

/* The error may come from the call or from the end of its epoch. */
static void failing_access(int is_get, int when) {
    enum { BYTES = 8009 };
    scene("%s fails %s", is_get ? "MPI_Get" : "MPI_Put", moment_names[when]);
    Buffer memory = buffer(HOST, BYTES), origin = buffer(DEVICE, BYTES);
    Window w = open_window(memory.p, BYTES, 0);
    OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, w.win));
    plan_failure(1, when);
    int code = is_get ? MPI_Get(origin.p, BYTES, MPI_BYTE, next, 0, BYTES, MPI_BYTE, w.win)
                      : MPI_Put(origin.p, BYTES, MPI_BYTE, next, 0, BYTES, MPI_BYTE, w.win);
    int later_code = MPI_Win_unlock(next, w.win);
    CHECK(expect_failure(code ? code : later_code), "no copy");
    close_window(&w), discard(&memory), discard(&origin), later_calls_work();
}

/* Only the last rank's copy fails. The others return too: with an error, or with the right result. */
static void failing_collective(Collective which, Form form, int n, int when) {
    scene("%s %s of %d elements fails %s on the last rank", form_names[form], collective_names[which], n,
          moment_names[when]);
    Call c = {which, form, WORLD, MPI_SUM, .out = {MPI_INT64_T, .count = n}, .in = {MPI_INT64_T, .count = n}};
    Buffer out = buffer(DEVICE, 8L * n * size), in = buffer(DEVICE, 8L * n * size);
    MPI_Request request;
    OK(call_collective(&c, out.twin, in.twin, &request)), complete(&c, &request);
    plan_failure(rank == size - 1, when);
    int code = call_collective(&c, out.p, in.p, &request);
    if (!code) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(expect_failure(code) == (rank == size - 1), "no copy");
    if (code) excuse(&in, 0, 8L * n * size);
    RETIRE(out), RETIRE(in), later_calls_work();
    sum_of_ranks(&first_gpu, 8 * n, WORLD);
}

static void test_failures(void) {
    for (int when = FAIL_AT_CALL; when <= FAIL_AT_SYNCHRONISATION; when++) {
        failing_local_calls(when);
        for (int victim = 0; victim < 2; victim++) {
            failing_message(victim, 1, when, 100, HOST), failing_message(victim, 1, when, 300007, HOST);
            failing_message(victim, 1, when, 300007, DEVICE);
            failing_message(victim, 3, when, 12 * MIB, when == victim ? HOST : DEVICE);
        }
        failing_access(0, when), failing_access(1, when);
    }
    for (int when = FAIL_AT_CALL; when <= FAIL_AT_SYNCHRONISATION; when++)
        for (int n = 5; n < 100000; n *= 10007) {
            failing_collective(BCAST, BLOCKING, n, when);
            failing_collective(ALLREDUCE, when ? NONBLOCKING : BLOCKING, n, when);
            failing_collective(ALLTOALL, when ? BLOCKING : NONBLOCKING, n, when);
        }
}
