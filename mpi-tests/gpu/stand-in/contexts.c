/* Errors, devices, and each thread's stack of contexts. */
#include "state.h"
#include <stdarg.h>
#include <unistd.h>

enum { STACK_DEPTH = 32 };

StandInCounts counts;
bool is_initialised;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct Context primaries[DEVICES];
static CUcontext created;
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

pthread_mutex_t *lock(void) {
    pthread_mutex_lock(&mutex);
    return &mutex;
}

void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }

bool is_set(const char *variable, const char *value) { return getenv(variable) && !strcmp(getenv(variable), value); }

CUresult refuse(CUresult error, const char *why, ...) {
    char line[200];
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(line, sizeof line, why, arguments);
    va_end(arguments);
    if (counts.refusals++ < 20) fprintf(stderr, "stand-in driver, process %d: %s\n", getpid(), line);
    return error;
}

StandInCounts stand_in_counts(void) {
    LOCK;
    return counts;
}

static CUresult describe(CUresult error, bool by_name, const char **words) {
    switch (error) {
#define X(name, code, text)                                                                                            \
    case name: *words = by_name ? #name : text; return CUDA_SUCCESS;
        CUDA_ERRORS(X)
#undef X
    default: *words = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorName(CUresult error, const char **name) { return describe(error, true, name); }

CUresult cuGetErrorString(CUresult error, const char **text) { return describe(error, false, text); }

CUresult cuInit(unsigned flags) {
    LOCK;
    if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    is_initialised = true;
    return CUDA_SUCCESS;
}

static CUresult need_device(int device) {
    return device >= 0 && device < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGet(int *device, int ordinal) {
    ENTER;
    TRY(need_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER;
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, int device) {
    ENTER;
    TRY(need_device(device));
    snprintf(name, room, "stand-in");
    return CUDA_SUCCESS;
}

CUcontext current(void) { return depth ? stack[depth - 1] : NULL; }

CUresult need_context(const char *call) {
    if (!current()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "%s: the thread has no current context", call);
    if (!current()->is_live) return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "%s: the context is destroyed", call);
    return CUDA_SUCCESS;
}

static bool is_primary(CUcontext context) { return context == primaries || context == primaries + 1; }

/* A primary context's handle outlives a reset. The handle of another context ends with it. */
static CUresult need_handle(CUcontext context) {
    for (CUcontext known = created; known; known = known->next)
        if (known == context && known->is_live) return CUDA_SUCCESS;
    return is_primary(context) ? CUDA_SUCCESS : refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is no context", (void *)context);
}

static void activate(CUcontext context, int device) {
    static unsigned long long last_id;
    context->device = device, context->id = ++last_id, context->is_live = true;
    open_legacy_stream(context);
}

static void destroy(CUcontext context) {
    if (!context->is_live) return;
    close_streams_and_events(context);
    free_memory_of(context);
    context->is_live = false;
}

static CUresult push(CUcontext context) {
    if (depth == STACK_DEPTH) return refuse(CUDA_ERROR_OUT_OF_MEMORY, "contexts are pushed but never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device) {
    ENTER;
    TRY(need_device(device));
    *context = &primaries[device];
    if (!primaries[device].is_live) activate(*context, device);
    primaries[device].retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER;
    TRY(need_device(device));
    if (!primaries[device].retains) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
    if (!--primaries[device].retains) destroy(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(int device) {
    ENTER;
    TRY(need_device(device));
    destroy(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, int device) {
    ENTER;
    TRY(need_device(device));
    *context = calloc(1, sizeof **context);
    (*context)->next = created, created = *context;
    activate(*context, device);
    return push(*context);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    ENTER;
    TRY(need_handle(context));
    if (is_primary(context)) return refuse(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
    destroy(context);
    depth -= current() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER;
    TRY(need_handle(context));
    return push(context);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER;
    if (!depth) return refuse(CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    if (context) *context = current();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER;
    if (context) TRY(need_handle(context));
    if (depth) depth--;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER;
    *context = current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device) {
    ENTER_CONTEXT;
    *device = current()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER;
    if (!context) context = current();
    TRY(need_handle(context));
    if (!context->is_live) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *id = context->id;
    return CUDA_SUCCESS;
}
