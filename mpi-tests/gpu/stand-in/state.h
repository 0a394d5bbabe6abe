/* A strict stand-in for libcuda.so.1, with two devices. It grants what NVIDIA's reference promises and no more.
 *
 *   STAND_IN_IPC=refuse     cuIpcOpenMemHandle fails, as it does between containers
 *   STAND_IN_COPIES=early   work is done as soon as it is queued, instead of as late as is allowed
 *   STAND_IN_KERNELS=on     PTX is interpreted, instead of refused as it is where the driver has no compiler
 *
 * One lock guards all the state. Handles are never freed, so that the use of a dead one is seen. */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include "../api.h"
#define X(name, ...) CUresult name(__VA_ARGS__);
CUDA_CALLS(X)
#undef X
#pragma GCC visibility pop

enum { DEVICES = 2 };

typedef enum { DEVICE, STREAM_ORDERED, IMPORTED, MANAGED, PINNED, REGISTERED } Kind;

typedef struct {
    Kind kind;
    char *start; /* The address that the program sees. */
    char *data;  /* Where the bytes are. */
    size_t bytes;
    CUcontext context;
    int device, opens;
    unsigned long long id;
    CUipcMemHandle handle;
} Region;

/* A copy of rows, a fill, a kernel's launch, or, with no rows, the mark that an event leaves. */
typedef struct Work {
    struct Work *next;
    unsigned long long number; /* In the order of queueing, over all streams. */
    char *to;
    const char *from;
    size_t to_pitch, from_pitch, width, height;
    const Region *to_region, *from_region;
    char *staged; /* The driver's own copy of a pageable source, or of a launch. */
    void (*kernel)(void *staged);
    CUresult failure;
} Work;

struct Stream {
    CUstream next;
    CUcontext context;
    bool is_live, is_blocking;
    Work *first, *last;
    CUresult failure; /* For the next synchronisation to report. */
};

struct Context {
    CUcontext next;
    int device, retains;
    bool is_live;
    unsigned long long id;
    struct Stream legacy;
};

extern StandInCounts counts;
extern bool is_initialised;

/* Takes the lock until the end of the block. */
#define LOCK pthread_mutex_t *held __attribute__((cleanup(unlock))) = lock()
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        CUresult result_ = (call);                                                                                     \
        if (result_) return result_;                                                                                   \
    } while (0)
#define ENTER                                                                                                          \
    LOCK;                                                                                                              \
    TRY(is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED)
#define ENTER_CONTEXT                                                                                                  \
    ENTER;                                                                                                             \
    TRY(need_context(__func__))

/* contexts.c */
pthread_mutex_t *lock(void);
void unlock(pthread_mutex_t **held);
bool is_set(const char *variable, const char *value);
CUresult refuse(CUresult error, const char *why, ...) __attribute__((format(printf, 2, 3)));
CUresult need_context(const char *call);
CUcontext current(void);

/* streams.c */
void open_legacy_stream(CUcontext context);
void close_streams_and_events(CUcontext context);
CUresult resolve(CUstream *stream);
void queue(CUstream stream, Work work);
CUresult synchronise(CUstream stream);
void finish_work_on(const Region *region);

/* memory.c */
Region *region_at(const void *address);
bool is_on_device(const void *address);
void free_memory_of(CUcontext context);
