/* Each kind of memory, and the tests' own way in and out of it. That way is a non-blocking stream: a copy on the
 * default stream would wait for the library's copies, and so hide one that the library had not waited for. */
#pragma once
#include "driver.h"
#include <pthread.h>
#include <string.h>

typedef enum { HOST, DEVICE, MANAGED, STREAM_ORDERED, PINNED, KINDS } Kind;

static const char *const kind_names[] = {"host", "device", "managed", "stream-ordered", "pinned"};

/* A real driver allocates slowly, so blocks up to this size are kept for reuse. Larger ones are never managed or
 * pinned, which is slower still. */
enum { SMALL_BLOCK = 2 << 20 };

typedef struct Block {
    struct Block *next;
    struct Gpu *gpu;
    Kind kind;
    long room;
    char *start;
} Block;

typedef struct Gpu {
    CUcontext context;
    CUstream stream;
    Block *spare;
} Gpu;

static Gpu first_gpu;
static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;

static inline void enter(const Gpu *gpu) { CU(cuCtxPushCurrent_v2(gpu->context)); }

static inline void leave(void) { CU(cuCtxPopCurrent_v2(&(CUcontext){0})); }

static inline Gpu gpu_of(CUcontext context) {
    Gpu gpu = {context};
    enter(&gpu);
    CU(cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
    leave();
    return gpu;
}

static inline Gpu primary_gpu(int ordinal) {
    CUcontext context;
    int device;
    CU(cuDeviceGet(&device, ordinal));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    return gpu_of(context);
}

static inline void open_first_gpu(void) {
    start_driver();
    first_gpu = primary_gpu(0);
    CU(cuCtxSetCurrent(first_gpu.context));
}

static inline Block *take_spare(Gpu *gpu, Kind kind, long room) {
    pthread_mutex_lock(&spare_lock);
    Block **link = &gpu->spare;
    while (*link && ((*link)->kind != kind || (*link)->room != room)) link = &(*link)->next;
    Block *block = *link;
    if (block) *link = block->next;
    pthread_mutex_unlock(&spare_lock);
    return block;
}

static inline Block *take_block(Gpu *gpu, Kind kind, long bytes) {
    long room = bytes > SMALL_BLOCK ? bytes : 512;
    while (room < bytes) room *= 2;
    if (room > SMALL_BLOCK) kind = kind == MANAGED ? DEVICE : kind == PINNED ? HOST : kind;
    Block *block = take_spare(gpu, kind, room);
    if (block) return block;
    void *start;
    enter(gpu);
    if (kind == HOST) start = malloc(room);
    if (kind == DEVICE) CU(cuMemAlloc_v2(&start, room));
    if (kind == MANAGED) CU(cuMemAllocManaged(&start, room, CU_MEM_ATTACH_GLOBAL));
    if (kind == STREAM_ORDERED) CU(cuMemAllocAsync(&start, room, gpu->stream));
    if (kind == PINNED) CU(cuMemAllocHost_v2(&start, room));
    CU(cuStreamSynchronize(gpu->stream));
    leave();
    block = malloc(sizeof *block);
    *block = (Block){NULL, gpu, kind, room, start};
    return block;
}

static inline void free_block(Block *block) {
    enter(block->gpu);
    if (block->kind == HOST) free(block->start);
    else if (block->kind == PINNED) CU(cuMemFreeHost(block->start));
    else CU(cuMemFree_v2(block->start));
    leave(), free(block);
}

static inline void give_block(Block *block) {
    if (block->room > SMALL_BLOCK) return free_block(block);
    pthread_mutex_lock(&spare_lock);
    block->next = block->gpu->spare, block->gpu->spare = block;
    pthread_mutex_unlock(&spare_lock);
}

static inline void free_spare_blocks(Gpu *gpu) {
    for (Block *block; (block = gpu->spare); free_block(block)) gpu->spare = block->next;
}

static inline int is_host_kind(Kind kind) { return kind == HOST || kind == PINNED; }

/* Copies into or out of `block`, and waits. */
static inline void transfer(const Block *block, void *to, const void *from, long bytes) {
    if (is_host_kind(block->kind) || !bytes) return (void)memcpy(to, from, bytes);
    enter(block->gpu);
    CU(cuMemcpyAsync(to, from, bytes, block->gpu->stream));
    CU(cuStreamSynchronize(block->gpu->stream));
    leave();
}
