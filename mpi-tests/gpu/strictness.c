// The stand-in driver is as strict as the other tests take it to be. Needs no MPI.
#define _GNU_SOURCE
#include "driver.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(ok) ((ok) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #ok), exit(1)))
#define GIVES(error, call) REQUIRE(driver.call == CUDA_ERROR_##error)

enum { BYTES = 256 };

static CUcontext primary;
static CUstream blocking, non_blocking, observer;
static unsigned char *device, *neighbour, *pinned;

/* A device's byte as it is now: the observer's stream waits for no other. */
static int peek(const unsigned char *address) {
    unsigned char byte;
    CU(cuMemcpyDtoHAsync_v2(&byte, address, 1, observer));
    CU(cuStreamSynchronize(observer));
    return byte;
}

static int status_of(pid_t child) {
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

static void set_up(void) {
    unsigned type = 9;
    load_driver();
    GIVES(NOT_INITIALIZED, cuPointerGetAttributes(1, (int[]){CU_POINTER_MEMORY_TYPE}, (void *[]){&type}, &type));
    CU(cuInit(0));
    CU(cuPointerGetAttributes(1, (int[]){CU_POINTER_MEMORY_TYPE}, (void *[]){&type}, &type));
    REQUIRE(type == 0);
    GIVES(INVALID_CONTEXT, cuMemAlloc_v2((void **)&device, BYTES));
    CU(cuDevicePrimaryCtxRetain(&primary, 0));
    CU(cuCtxSetCurrent(primary));
    CU(cuStreamCreate(&blocking, 0));
    CU(cuStreamCreate(&non_blocking, CU_STREAM_NON_BLOCKING));
    CU(cuStreamCreate(&observer, CU_STREAM_NON_BLOCKING));
    CU(cuMemAlloc_v2((void **)&device, BYTES));
    CU(cuMemAlloc_v2((void **)&neighbour, BYTES));
    CU(cuMemAllocHost_v2((void **)&pinned, BYTES));
    REQUIRE(driver.counts().streams == 3 && driver.counts().pinned_bytes == BYTES);
}

static void the_host_cannot_touch_the_device(void) {
    int ends[2];
    char byte;
    REQUIRE(peek(device) == STAND_IN_POISON);
    REQUIRE(!pipe(ends) && write(ends[1], device, 1) < 0 && errno == EFAULT);
    struct iovec local = {&byte, 1}, remote = {device, 1};
    REQUIRE(process_vm_readv(getpid(), &local, 1, &remote, 1, 0) < 0);
    pid_t child = fork();
    if (!child) setrlimit(RLIMIT_CORE, &(struct rlimit){0}), _exit(*(volatile unsigned char *)device);
    int status = status_of(child);
    REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

static void copies_land_late(void) {
    CUevent event;
    CU(cuEventCreate(&event, 0));
    *pinned = 1;
    CU(cuMemcpyHtoDAsync_v2(device, pinned, 1, blocking));
    CU(cuEventRecord(event, blocking));
    CU(cuMemcpyHtoDAsync_v2(device + 1, pinned, 1, blocking));
    REQUIRE(driver.counts().in_flight == 2 && driver.counts().overlaps == 1 && peek(device) == STAND_IN_POISON);
    *pinned = 2;
    GIVES(NOT_READY, cuEventQuery(event));
    CU(cuEventSynchronize(event));
    REQUIRE(peek(device) == 2 && peek(device + 1) == STAND_IN_POISON);
    CU(cuMemcpyDtoHAsync_v2(pinned + 1, device + 1, 1, blocking));
    REQUIRE(pinned[1] == STAND_IN_POISON);
    CU(cuStreamSynchronize(blocking));
    REQUIRE(pinned[1] == 2 && driver.counts().in_flight == 0);
}

static void only_blocking_streams_follow_the_default_stream(void) {
    unsigned char pageable = 3;
    CU(cuMemcpyHtoD_v2(device, &pageable, 1));
    pageable = 4;
    REQUIRE(peek(device) == 2);
    CU(cuMemcpyDtoHAsync_v2(pinned, device, 1, blocking));
    CU(cuStreamSynchronize(blocking));
    REQUIRE(*pinned == 3);
    CU(cuMemsetD8Async(device, 5, 1, blocking));
    CU(cuMemsetD8Async(device + 1, 6, 1, non_blocking));
    CU(cuMemcpyDtoH_v2(pinned, device, 2));
    REQUIRE(pinned[0] == 5 && pinned[1] == 2);
    CU(cuCtxSynchronize());
    REQUIRE(peek(device + 1) == 6);
}

static void copies_stay_in_their_allocations(void) {
    char host[2 * BYTES];
    REQUIRE(neighbour == device + BYTES);
    GIVES(INVALID_VALUE, cuMemcpyDtoH_v2(host, device + 1, BYTES));
    GIVES(INVALID_VALUE, cuMemcpyDtoH_v2(pinned + 1, device, BYTES));
    GIVES(INVALID_VALUE, cuMemcpyDtoH_v2(neighbour, device, 1));
    GIVES(INVALID_VALUE, cuMemcpyHtoD_v2(host, pinned, 1));
    Copy2D rows = {{.memory_type = CU_MEMORYTYPE_DEVICE, .device = device, .pitch = 128},
                   {.memory_type = CU_MEMORYTYPE_HOST, .host = host, .pitch = 8}, 8, 2};
    CU(cuMemcpy2D_v2(&rows));
    REQUIRE(host[0] == 5 && host[8] == (char)STAND_IN_POISON);
    rows.height = 3;
    GIVES(INVALID_VALUE, cuMemcpy2DAsync_v2(&rows, blocking));
    rows.height = 1, rows.from.pitch = 7;
    GIVES(INVALID_VALUE, cuMemcpy2DAsync_v2(&rows, blocking));
    rows.from.pitch = 1L << 31;
    GIVES(INVALID_VALUE, cuMemcpy2DAsync_v2(&rows, blocking));
}

static void copies_fail_as_planned(void) {
    driver.fail_copy(2, CUDA_ERROR_ECC_UNCORRECTABLE, FAIL_AT_CALL);
    CU(cuMemcpyDtoH_v2(pinned, device, 1));
    GIVES(ECC_UNCORRECTABLE, cuMemcpyDtoH_v2(pinned, device, 1));
    driver.fail_copy(1, CUDA_ERROR_ECC_UNCORRECTABLE, FAIL_AT_SYNCHRONISATION);
    CU(cuMemcpyDtoDAsync_v2(neighbour, device, 1, blocking));
    GIVES(ECC_UNCORRECTABLE, cuStreamSynchronize(blocking));
    REQUIRE(peek(neighbour) == STAND_IN_POISON && driver.counts().failures == 2);
    driver.fail_copy(1, CUDA_ERROR_ECC_UNCORRECTABLE, FAIL_FOR_GOOD);
    for (int i = 0; i < 2; i++) GIVES(ECC_UNCORRECTABLE, cuMemcpyDtoH_v2(pinned, device, 1));
    driver.fail_copy(0, 0, 0);
}

static void another_process_opens_a_handle(void) {
    CUipcMemHandle handle;
    void *mapped;
    CU(cuIpcGetMemHandle(&handle, neighbour));
    GIVES(INVALID_CONTEXT, cuIpcOpenMemHandle_v2(&mapped, handle, CU_IPC_LAZY_PEER_ACCESS));
    pid_t child = fork();
    if (!child) {
        setenv("STAND_IN_IPC", "refuse", 1);
        GIVES(MAP_FAILED, cuIpcOpenMemHandle_v2(&mapped, handle, CU_IPC_LAZY_PEER_ACCESS));
        unsetenv("STAND_IN_IPC");
        CU(cuIpcOpenMemHandle_v2(&mapped, handle, CU_IPC_LAZY_PEER_ACCESS));
        REQUIRE(write(STDOUT_FILENO, mapped, 1) < 0 && errno == EFAULT);
        CU(cuMemsetD8_v2(mapped, 7, 1));
        CU(cuCtxSynchronize());
        _exit(0);
    }
    REQUIRE(status_of(child) == 0 && peek(neighbour) == 7);
}

static void *without_a_context(void *unused) {
    GIVES(INVALID_CONTEXT, cuMemcpyDtoHAsync_v2(pinned, device, 1, blocking));
    return NULL;
}

static void contexts_own_their_streams_and_memory(void) {
    pthread_t thread;
    CUcontext other, owner = primary;
    unsigned long long before, after;
    void *pooled;
    pthread_create(&thread, NULL, without_a_context, NULL), pthread_join(thread, NULL);
    CU(cuCtxCreate_v2(&other, 0, 1));
    GIVES(INVALID_HANDLE, cuMemcpyDtoHAsync_v2(pinned, device, 1, blocking));
    CU(cuCtxDestroy_v2(other));
    GIVES(INVALID_CONTEXT, cuCtxPushCurrent_v2(other));
    CU(cuMemAllocAsync(&pooled, 1, blocking));
    CU(cuPointerGetAttribute(&owner, CU_POINTER_CONTEXT, pooled));
    REQUIRE(owner == NULL);
    CU(cuCtxGetId(NULL, &before));
    CU(cuDevicePrimaryCtxReset_v2(0));
    GIVES(CONTEXT_IS_DESTROYED, cuCtxSynchronize());
    CU(cuDevicePrimaryCtxRetain(&other, 0));
    CU(cuCtxGetId(other, &after));
    REQUIRE(other == primary && after != before && !driver.counts().streams && !driver.counts().pinned_bytes);
    GIVES(INVALID_HANDLE, cuStreamSynchronize(blocking));
    GIVES(INVALID_VALUE, cuMemsetD8_v2(device, 0, 1));
}

int main(void) {
    set_up();
    the_host_cannot_touch_the_device();
    copies_land_late();
    only_blocking_streams_follow_the_default_stream();
    copies_stay_in_their_allocations();
    copies_fail_as_planned();
    another_process_opens_a_handle();
    contexts_own_their_streams_and_memory();
    puts("PASS strictness");
}
