/* The part of CUDA's driver API that the stand-in defines and the tests call, so that neither needs CUDA's headers. */
#pragma once
#include <stddef.h>

typedef int CUresult;
typedef struct Context *CUcontext;
typedef struct Stream *CUstream;
typedef struct Event *CUevent;

typedef struct {
    char reserved[64];
} CUipcMemHandle;

/* One side of a CUDA_MEMCPY2D. Here and below a CUdeviceptr is written as a pointer, which is passed alike. */
typedef struct {
    size_t x, y;
    int memory_type;
    const void *host, *device, *array;
    size_t pitch;
} Side2D;

typedef struct {
    Side2D from, to;
    size_t width, height;
} Copy2D;

#define CUDA_ERRORS(X)                                                                                                 \
    X(CUDA_SUCCESS, 0, "no error")                                                                                     \
    X(CUDA_ERROR_INVALID_VALUE, 1, "invalid argument")                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory")                                                                    \
    X(CUDA_ERROR_NOT_INITIALIZED, 3, "initialization error")                                                           \
    X(CUDA_ERROR_INVALID_DEVICE, 101, "invalid device ordinal")                                                        \
    X(CUDA_ERROR_INVALID_CONTEXT, 201, "invalid device context")                                                       \
    X(CUDA_ERROR_MAP_FAILED, 205, "mapping of buffer object failed")                                                   \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214, "uncorrectable ECC error encountered")                                        \
    X(CUDA_ERROR_INVALID_HANDLE, 400, "invalid resource handle")                                                       \
    X(CUDA_ERROR_NOT_READY, 600, "device not ready")                                                                   \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709, "context is destroyed")                                                    \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712, "the memory range is already mapped")                            \
    X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713, "the pointer is in no registered memory region")                     \
    X(CUDA_ERROR_NOT_SUPPORTED, 801, "operation not supported")

#define X(name, code, text) name = code,
enum { CUDA_ERRORS(X) };
#undef X

enum { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2, CU_MEMORYTYPE_UNIFIED = 4 };

enum { CU_STREAM_NON_BLOCKING = 1, CU_MEM_ATTACH_GLOBAL = 1, CU_MEM_ATTACH_HOST = 2, CU_IPC_LAZY_PEER_ACCESS = 1 };

enum {
    CU_POINTER_CONTEXT = 1,
    CU_POINTER_MEMORY_TYPE = 2,
    CU_POINTER_BUFFER_ID = 7,
    CU_POINTER_IS_MANAGED = 8,
    CU_POINTER_DEVICE_ORDINAL = 9,
    CU_POINTER_RANGE_START_ADDR = 11,
    CU_POINTER_RANGE_SIZE = 12
};

#define CUDA_CALLS(X)                                                                                                  \
    X(cuInit, unsigned flags)                                                                                          \
    X(cuGetErrorName, CUresult error, const char **name)                                                               \
    X(cuGetErrorString, CUresult error, const char **text)                                                             \
    X(cuDeviceGet, int *device, int ordinal)                                                                           \
    X(cuDeviceGetCount, int *count)                                                                                    \
    X(cuDeviceGetName, char *name, int room, int device)                                                               \
    X(cuDevicePrimaryCtxRetain, CUcontext *context, int device)                                                        \
    X(cuDevicePrimaryCtxRelease_v2, int device)                                                                        \
    X(cuDevicePrimaryCtxReset_v2, int device)                                                                          \
    X(cuCtxCreate_v2, CUcontext *context, unsigned flags, int device)                                                  \
    X(cuCtxDestroy_v2, CUcontext context)                                                                              \
    X(cuCtxPushCurrent_v2, CUcontext context)                                                                          \
    X(cuCtxPopCurrent_v2, CUcontext *context)                                                                          \
    X(cuCtxSetCurrent, CUcontext context)                                                                              \
    X(cuCtxGetCurrent, CUcontext *context)                                                                             \
    X(cuCtxGetDevice, int *device)                                                                                     \
    X(cuCtxGetId, CUcontext context, unsigned long long *id)                                                           \
    X(cuCtxSynchronize, void)                                                                                          \
    X(cuStreamCreate, CUstream *stream, unsigned flags)                                                                \
    X(cuStreamDestroy_v2, CUstream stream)                                                                             \
    X(cuStreamSynchronize, CUstream stream)                                                                            \
    X(cuEventCreate, CUevent *event, unsigned flags)                                                                   \
    X(cuEventDestroy_v2, CUevent event)                                                                                \
    X(cuEventRecord, CUevent event, CUstream stream)                                                                   \
    X(cuEventQuery, CUevent event)                                                                                     \
    X(cuEventSynchronize, CUevent event)                                                                               \
    X(cuMemAlloc_v2, void **pointer, size_t bytes)                                                                     \
    X(cuMemAllocManaged, void **pointer, size_t bytes, unsigned flags)                                                 \
    X(cuMemAllocAsync, void **pointer, size_t bytes, CUstream stream)                                                  \
    X(cuMemFree_v2, void *pointer)                                                                                     \
    X(cuMemFreeAsync, void *pointer, CUstream stream)                                                                  \
    X(cuMemAllocHost_v2, void **pointer, size_t bytes)                                                                 \
    X(cuMemHostAlloc, void **pointer, size_t bytes, unsigned flags)                                                    \
    X(cuMemFreeHost, void *pointer)                                                                                    \
    X(cuMemHostRegister_v2, void *pointer, size_t bytes, unsigned flags)                                               \
    X(cuMemHostUnregister, void *pointer)                                                                              \
    X(cuPointerGetAttribute, void *value, int attribute, const void *pointer)                                          \
    X(cuPointerGetAttributes, unsigned count, const int *attributes, void **values, const void *pointer)               \
    X(cuIpcGetMemHandle, CUipcMemHandle *handle, void *pointer)                                                        \
    X(cuIpcOpenMemHandle_v2, void **pointer, CUipcMemHandle handle, unsigned flags)                                    \
    X(cuIpcCloseMemHandle, void *pointer)                                                                              \
    X(cuMemcpy, void *to, const void *from, size_t bytes)                                                              \
    X(cuMemcpyHtoD_v2, void *to, const void *from, size_t bytes)                                                       \
    X(cuMemcpyDtoH_v2, void *to, const void *from, size_t bytes)                                                       \
    X(cuMemcpyDtoD_v2, void *to, const void *from, size_t bytes)                                                       \
    X(cuMemcpy2D_v2, const Copy2D *copy)                                                                               \
    X(cuMemcpyAsync, void *to, const void *from, size_t bytes, CUstream stream)                                        \
    X(cuMemcpyHtoDAsync_v2, void *to, const void *from, size_t bytes, CUstream stream)                                 \
    X(cuMemcpyDtoHAsync_v2, void *to, const void *from, size_t bytes, CUstream stream)                                 \
    X(cuMemcpyDtoDAsync_v2, void *to, const void *from, size_t bytes, CUstream stream)                                 \
    X(cuMemcpy2DAsync_v2, const Copy2D *copy, CUstream stream)                                                         \
    X(cuMemsetD8_v2, void *to, unsigned char value, size_t count)                                                      \
    X(cuMemsetD32_v2, void *to, unsigned value, size_t count)                                                          \
    X(cuMemsetD8Async, void *to, unsigned char value, size_t count, CUstream stream)                                   \
    X(cuModuleLoadData, void **module, const void *image)                                                              \
    X(cuModuleGetFunction, void **function, void *module, const char *name)                                            \
    X(cuLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,             \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra)

/* What only the stand-in can tell, for one process. */
typedef struct {
    long copies;    /* Calls that asked for a copy. */
    long launches;  /* Of kernels. */
    long in_flight; /* Copies that have not landed. */
    long overlaps;  /* Copies that were queued while another was in flight. */
    long refusals;  /* Calls that broke a rule of the API. Each is explained on stderr. */
    long failures;  /* Copies that stand_in_fail_copy has made fail. */
    long pinned_bytes, device_bytes, streams, events, ipc_mappings; /* What is held now. */
} StandInCounts;

/* The last is at the call too, and so does every later copy fail. */
enum { FAIL_AT_CALL, FAIL_AT_SYNCHRONISATION, FAIL_FOR_GOOD };

enum { STAND_IN_POISON = 0xDB };

StandInCounts stand_in_counts(void);
/* The `nth` copy from now, where 1 is the next, moves nothing and gives `error`. An `nth` of 0 withdraws that. */
void stand_in_fail_copy(long nth, CUresult error, int when);
