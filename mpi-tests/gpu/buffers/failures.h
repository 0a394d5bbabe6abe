/* A copy that fails becomes an MPI error with the driver's text. Nothing hangs, and later calls work. */

enum { FAILURE = CUDA_ERROR_ECC_UNCORRECTABLE };

static const char *const moment_names[] = {"at the call", "at the synchronisation", "for good"};
static long failures_before;

static void plan_failure(long nth, int when) {
    failures_before = driver.counts().failures;
    driver.fail_copy(nth, FAILURE, when);
}

/* Returns whether the planned failure has happened. */
static int withdraw_failure(void) {
    driver.fail_copy(0, 0, 0);
    return driver.counts().failures > failures_before;
}

static int has_drivers_text(int code) { return code && strstr(error_text(code), driver_text(FAILURE)); }

static void expect_failure(int code) {
    CHECK(withdraw_failure(), "there was no such copy");
    CHECK(has_drivers_text(code), "the call gave: %s", error_text(code));
}

static void later_calls_work(void) {
    OK(MPI_Barrier(WORLD));
    pass_on_fresh(&first_gpu, DEVICE, DEVICE, 100, WORLD), pass_on_fresh(&first_gpu, DEVICE, DEVICE, 300007, WORLD);
}

/* Rank 0 sends to rank 1. A send that fails at its first copy may leave no message, so that receive is cancelled.
 * Between two devices there is a second way, by the host: after a single failure the message may still arrive whole. */
static void failing_message(int victim, long nth, int when, long bytes, Kind other_kind) {
    scene("copy %ld of the %s fails %s, %ld bytes, other side in %s", nth, victim ? "receiver" : "sender",
          moment_names[when], bytes, kind_names[other_kind]);
    Buffer b = buffer(rank == victim ? DEVICE : other_kind, bytes);
    MPI_Request request;
    MPI_Status status;
    int code = MPI_SUCCESS, send_code, is_cancelled = 0;
    if (rank == 0) load(&b, bytes, 0);
    plan_failure(rank == victim ? nth : 0, when);
    if (rank == 0) {
        code = MPI_Send(b.p, bytes, MPI_BYTE, 1, 20, WORLD);
        OK(MPI_Send(&code, 1, MPI_INT, 1, 21, WORLD));
    }
    if (rank == 1) {
        OK(MPI_Irecv(b.p, bytes, MPI_BYTE, 0, 20, WORLD, &request));
        OK(MPI_Recv(&send_code, 1, MPI_INT, 0, 21, WORLD, MPI_STATUS_IGNORE));
        if (send_code && victim == 0 && nth == 1) OK(MPI_Cancel(&request));
        code = MPI_Wait(&request, &status);
        if (!code) MPI_Test_cancelled(&status, &is_cancelled);
        if (victim == 0) CHECK(!send_code == !(code || is_cancelled), "only one end failed: %s", error_text(code));
    }
    if (rank == victim && (code || other_kind == HOST || when == FAIL_FOR_GOOD)) expect_failure(code);
    else CHECK(withdraw_failure() == (rank == victim), "there was no such copy");
    if (rank == 1) code || is_cancelled ? excuse(&b, 0, bytes) : write_noise(b.twin, bytes, 0);
    RETIRE(b), later_calls_work();
}

static void failing_local_calls(int when) {
    enum { N = 1009 };
    Buffer device = buffer(DEVICE, 8 * N), host = buffer(HOST, 8 * N);
    MPI_File file = open_scratch_file(MPI_COMM_SELF);
    OK(MPI_File_write_at(file, 0, host.p, N, MPI_INT64_T, MPI_STATUS_IGNORE));
#define FAILS(call) (scene("%.20s fails %s", #call, moment_names[when]), plan_failure(1, when), expect_failure(call))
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
    expect_failure(code ? code : later_code);
    close_window(&w), discard(&memory), discard(&origin), later_calls_work();
}

/* Rank 1 puts into the device memory of rank 0, which cannot copy. One of them must hear of it. */
static void failing_target(int when) {
    enum { BYTES = 8009 };
    scene("the target of MPI_Put fails %s", moment_names[when]);
    Buffer memory = buffer(DEVICE, BYTES), origin = buffer(HOST, BYTES);
    Window w = open_window(memory.p, BYTES, 0);
    plan_failure(rank == 0, when);
    OK(MPI_Win_fence(0, w.win));
    int code = rank == 1 ? MPI_Put(origin.p, BYTES, MPI_BYTE, 0, 0, BYTES, MPI_BYTE, w.win) : MPI_SUCCESS;
    int later_code = MPI_Win_fence(0, w.win), has_heard = has_drivers_text(code) || has_drivers_text(later_code);
    OK(MPI_Allreduce(MPI_IN_PLACE, &has_heard, 1, MPI_INT, MPI_LOR, WORLD));
    CHECK(withdraw_failure() == (rank == 0), "there was no such copy");
    CHECK(has_heard, "no rank got the driver's error");
    close_window(&w), discard(&memory), discard(&origin), later_calls_work();
}

static void test_failures(void) {
    for (int when = FAIL_AT_CALL; when <= FAIL_FOR_GOOD; when++) {
        failing_local_calls(when);
        for (int victim = 0; victim < 2; victim++) {
            failing_message(victim, 1, when, 100, HOST), failing_message(victim, 1, when, 300007, HOST);
            failing_message(victim, 1, when, 300007, DEVICE), failing_message(victim, 3, when, 3 * MIB, HOST);
        }
        failing_access(0, when), failing_access(1, when), failing_target(when);
    }
    for (int victim = 0; victim < 2; victim++) failing_message(victim, 2, FAIL_FOR_GOOD, 17 * MIB, DEVICE);
}

/* The ranks from `first_victim` on cannot copy. The others return too: with an error, or with the right result. */
static void failing_collective(Collective which, Form form, int n, int when, int first_victim) {
    scene("%s %s of %d elements fails %s from rank %d on", form_names[form], collective_names[which], n,
          moment_names[when], first_victim);
    Call c = {which, form, WORLD, MPI_SUM, .out = {MPI_INT64_T, .count = n}, .in = {MPI_INT64_T, .count = n}};
    Buffer out = buffer(DEVICE, 8L * n * size), in = buffer(DEVICE, 8L * n * size);
    MPI_Request request;
    OK(call_collective(&c, out.twin, in.twin, &request)), complete(&c, &request);
    plan_failure(rank >= first_victim, when);
    int code = call_collective(&c, out.p, in.p, &request);
    if (!code) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank >= first_victim) expect_failure(code);
    if (code) excuse(&in, 0, 8L * n * size);
    RETIRE(out), RETIRE(in), later_calls_work();
    sum_of_ranks(&first_gpu, 8 * n, WORLD);
}

static void failing_collective_write(int when) {
    enum { N = 1009 };
    scene("MPI_File_write_at_all fails %s on rank 1", moment_names[when]);
    Buffer out = buffer(DEVICE, 8 * N);
    MPI_File file = open_scratch_file(WORLD);
    set_view(file, 7, "native");
    plan_failure(rank == 1, when);
    int code = MPI_File_write_at_all(file, 0, out.p, N, MPI_INT64_T, MPI_STATUS_IGNORE);
    if (rank == 1) expect_failure(code);
    OK(MPI_File_close(&file));
    RETIRE(out), later_calls_work();
}

static void test_collective_failures(void) {
    for (int when = FAIL_AT_CALL; when <= FAIL_AT_SYNCHRONISATION; when++) failing_collective_write(when);
    for (int first_victim = 0; first_victim < size; first_victim += size - 1)
        for (int when = FAIL_AT_CALL; when <= FAIL_AT_SYNCHRONISATION; when++)
            for (int n = 5; n < 100000; n *= 10007) {
                if (first_victim) failing_collective(BCAST, BLOCKING, n, when, first_victim);
                failing_collective(ALLREDUCE, when ? NONBLOCKING : BLOCKING, n, when, first_victim);
                failing_collective(ALLTOALL, when ? BLOCKING : NONBLOCKING, n, when, first_victim);
            }
    /* Long enough to stay on the devices. */
    failing_collective(BCAST, BLOCKING, 131101, FAIL_FOR_GOOD, size - 1);
    failing_collective(ALLTOALL, BLOCKING, 131101, FAIL_FOR_GOOD, size - 1);
    failing_collective(ALLREDUCE, BLOCKING, 131101, FAIL_FOR_GOOD, size - 1);
}
