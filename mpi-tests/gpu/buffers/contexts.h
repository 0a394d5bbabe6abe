/* Whatever context a thread has, or lacks, the library works in the buffer's own and leaves the thread's as it was. */

static const long context_sizes[] = {12, 70001, MIB + 4};

static CUcontext current_context(void) {
    CUcontext context;
    CU(cuCtxGetCurrent(&context));
    return context;
}

static void sum_of_ranks(Gpu *gpu, long bytes, MPI_Comm comm) {
    Buffer both = buffer_on(gpu, DEVICE, 0, bytes, 0);
    MPI_Request request;
    OK(MPI_Allreduce(MPI_IN_PLACE, both.twin, bytes / 4, MPI_UINT32_T, MPI_SUM, comm));
    OK(MPI_Iallreduce(MPI_IN_PLACE, both.p, bytes / 4, MPI_UINT32_T, MPI_SUM, comm, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    RETIRE(both);
}

static void work_on(Gpu *gpu, MPI_Comm comm) {
    CUcontext before = current_context();
    for (int i = 0; i < COUNT(context_sizes); i++) {
        pass_on_fresh(gpu, DEVICE, DEVICE, context_sizes[i], comm);
        pass_on_fresh(gpu, STREAM_ORDERED, MANAGED, context_sizes[i], comm);
        sum_of_ranks(gpu, context_sizes[i], comm);
        CHECK(current_context() == before, "the thread's context has changed");
    }
}

typedef struct {
    const char *name;
    CUcontext context;
    Gpu *gpu;
    MPI_Comm comm;
    pthread_t id;
} Worker;

static void *run_worker(void *argument) {
    Worker *worker = argument;
    scene("a thread with %s", worker->name);
    if (worker->context) CU(cuCtxPushCurrent_v2(worker->context));
    work_on(worker->gpu, worker->comm);
    if (worker->context) leave();
    CHECK(!current_context(), "a context is left on the thread's stack");
    return NULL;
}

/* The data is still on its way, on the default stream of the buffer's context, when MPI is called. */
static void unsynchronised_upload(Gpu *gpu, const char *whose, long bytes) {
    scene("%ld bytes in %s, not yet uploaded", bytes, whose);
    Buffer out = buffer_on(gpu, DEVICE, 0, bytes, 0), in = buffer_on(gpu, DEVICE, 0, bytes, 0);
    write_noise(out.twin, bytes, bytes + rank), write_noise(in.twin, bytes, bytes + previous);
    enter(gpu);
    CU(cuMemcpyHtoD_v2(out.p, out.twin, bytes));
    CU(cuMemsetD8_v2(in.p, 0, bytes));
    leave();
    OK(MPI_Sendrecv(out.p, bytes, MPI_BYTE, next, 0, in.p, bytes, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE));
    enter(gpu);
    CU(cuStreamSynchronize(NULL));
    leave();
    RETIRE(out), RETIRE(in);
}

static void between(Gpu *from, Gpu *to, long bytes) {
    Buffer out = buffer_on(from, DEVICE, 0, bytes, 0), in = buffer_on(to, DEVICE, 0, bytes, 0);
    Layout l = {MPI_BYTE, bytes};
    pass_on(&out, &in, bytes, bytes, WORLD);
    exchange(out.twin, l, in.twin, l, 0), exchange(out.p, l, in.p, l, 0);
    RETIRE(out), RETIRE(in);
}

static Gpu created_gpu(void) {
    CUcontext context;
    CU(cuCtxCreate_v2(&context, 0, 0));
    leave();
    return gpu_of(context);
}

static void second_device(void) {
    static Gpu second;
    scene("the second device");
    second = primary_gpu(1);
    work_on(&second, WORLD), work_on(rank % 2 ? &second : &first_gpu, WORLD);
    for (int i = 0; i < COUNT(context_sizes); i++) between(&first_gpu, &second, context_sizes[i]);
    unsynchronised_upload(&second, "the second device", 70001);
    free_spare_blocks(&second);
}

static void test_contexts(void) {
    Gpu other = created_gpu();
    Worker workers[] = {{"no context", NULL, &first_gpu},
                        {"another context than its buffers'", other.context, &first_gpu},
                        {"the primary context, and buffers of another", first_gpu.context, &other}};
    for (Worker *w = workers; w < workers + COUNT(workers); w++) OK(MPI_Comm_dup(WORLD, &w->comm));
    for (Worker *w = workers; w < workers + COUNT(workers); w++) pthread_create(&w->id, NULL, run_worker, w);
    for (Worker *w = workers; w < workers + COUNT(workers); w++) pthread_join(w->id, NULL), MPI_Comm_free(&w->comm);
    for (int i = 0; i < COUNT(context_sizes); i++) {
        unsynchronised_upload(&first_gpu, "the primary context", context_sizes[i]);
        unsynchronised_upload(&other, "another context", context_sizes[i]);
        scene("%ld bytes between two contexts", context_sizes[i]);
        between(&other, &first_gpu, context_sizes[i]);
    }
    int devices;
    CU(cuDeviceGetCount(&devices));
    if (devices > 1) second_device();
    scene("after a context was destroyed");
    free_spare_blocks(&other);
    CU(cuCtxDestroy_v2(other.context));
    work_on(&first_gpu, WORLD);
}

/* A reset takes the library's streams, pinned memory and mappings with it. First one rank resets, and then all do. */
static void test_reset(void) {
    scene("before a reset");
    work_on(&first_gpu, WORLD);
    for (int all_reset = 0; all_reset < 2; all_reset++) {
        scene("after a reset on %s", all_reset ? "all ranks" : "rank 0");
        OK(MPI_Barrier(WORLD));
        if (all_reset || rank == 0) {
            free_spare_blocks(&first_gpu);
            CU(cuDevicePrimaryCtxReset_v2(0));
            first_gpu = primary_gpu(0);
            CU(cuCtxSetCurrent(first_gpu.context));
        }
        work_on(&first_gpu, WORLD);
    }
}
