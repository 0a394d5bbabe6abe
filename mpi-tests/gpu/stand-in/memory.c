/* Allocations. A device address lies in a range that is mapped without access, and its bytes lie at the same offset of
 * a memfd, which other processes open for IPC. As on a real device, allocations may touch, and addresses are reused. */
#include "state.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_BYTES ((size_t)8 << 30)

enum { ALIGNMENT = 256, HANDLE_MAGIC = 0x1BC0DA };

typedef struct {
    int magic, process, descriptor;
    size_t offset, bytes;
    unsigned long long id;
} Export;

static int arena_file;
static char *arena, *arena_data;
static Region **regions; /* By address. */
static size_t region_count;

static size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

static char *reserve(size_t bytes) {
    return mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void open_arena(void) {
    arena_file = memfd_create("stand-in device memory", MFD_CLOEXEC);
    if (arena_file < 0 || ftruncate(arena_file, ARENA_BYTES)) perror("stand-in driver"), abort();
    arena = reserve(ARENA_BYTES);
    arena_data = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena_file, 0);
    if (arena == MAP_FAILED || arena_data == MAP_FAILED) perror("stand-in driver"), abort();
    madvise(arena_data, ARENA_BYTES, MADV_DONTDUMP);
}

/* The index of the first region that ends after `address`. */
static size_t search(const char *address) {
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle]->start + regions[middle]->bytes <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

Region *region_at(const void *address) {
    size_t i = search(address);
    return i < region_count && regions[i]->start <= (const char *)address ? regions[i] : NULL;
}

bool is_on_device(const void *address) {
    Region *region = region_at(address);
    return region ? region->kind <= IMPORTED : arena && (size_t)((const char *)address - arena) < ARENA_BYTES;
}

static void count(const Region *region, long sign) {
    if (region->kind == IMPORTED) counts.ipc_mappings += sign;
    else *(region->kind >= PINNED ? &counts.pinned_bytes : &counts.device_bytes) += sign * (long)region->bytes;
}

static Region *add(Kind kind, char *start, char *data, size_t bytes) {
    static unsigned long long last_id;
    Region *region = malloc(sizeof *region);
    *region = (Region){kind, start, data, bytes, kind == STREAM_ORDERED ? NULL : current(), current()->device,
                       .opens = 1, .id = ++last_id};
    size_t i = search(start);
    regions = realloc(regions, (region_count + 1) * sizeof *regions);
    memmove(regions + i + 1, regions + i, (region_count++ - i) * sizeof *regions);
    count(regions[i] = region, 1);
    return region;
}

static void discard(Region *region) {
    finish_work_on(region);
    size_t i = search(region->start), in_page = (uintptr_t)region->start % getpagesize();
    memmove(regions + i, regions + i + 1, (--region_count - i) * sizeof *regions);
    if (region->kind == MANAGED || region->kind == PINNED) munmap(region->start, region->bytes);
    if (region->kind == IMPORTED) {
        munmap(region->start - in_page, in_page + region->bytes);
        munmap(region->data - in_page, in_page + region->bytes);
    }
    count(region, -1), free(region);
}

void free_memory_of(CUcontext context) {
    for (size_t i = region_count; i--;)
        if (regions[i]->context == context) discard(regions[i]);
}

static char *first_fit(size_t bytes) {
    if (!arena) open_arena();
    char *start = arena;
    for (size_t i = search(arena); i < region_count && regions[i]->start < start + bytes; i++)
        start = regions[i]->start + round_up(regions[i]->bytes, ALIGNMENT);
    return start + bytes <= arena + ARENA_BYTES ? start : MAP_FAILED;
}

static CUresult allocate(Kind kind, void **pointer, size_t bytes) {
    if (!bytes) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    if (bytes > ARENA_BYTES) return CUDA_ERROR_OUT_OF_MEMORY;
    bool is_hidden = kind <= STREAM_ORDERED;
    char *start = is_hidden ? first_fit(bytes)
                            : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    char *data = is_hidden ? arena_data + (start - arena) : start;
    add(kind, start, memset(data, STAND_IN_POISON, bytes), bytes);
    *pointer = start;
    return CUDA_SUCCESS;
}

/* `kinds` is a mask. */
static Region *allocation_at(const void *pointer, unsigned kinds) {
    Region *region = region_at(pointer);
    return region && region->start == pointer && kinds >> region->kind & 1 ? region : NULL;
}

static CUresult release(void *pointer, unsigned kinds) {
    Region *region = allocation_at(pointer, kinds);
    if (!region) return refuse(CUDA_ERROR_INVALID_VALUE, "%p starts no allocation that this call frees", pointer);
    if (!--region->opens) discard(region);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(void **pointer, size_t bytes) {
    ENTER_CONTEXT;
    return allocate(DEVICE, pointer, bytes);
}

CUresult cuMemAllocManaged(void **pointer, size_t bytes, unsigned flags) {
    ENTER_CONTEXT;
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return refuse(CUDA_ERROR_INVALID_VALUE, "managed memory with flags %#x", flags);
    return allocate(MANAGED, pointer, bytes);
}

CUresult cuMemAllocAsync(void **pointer, size_t bytes, CUstream stream) {
    ENTER_CONTEXT;
    TRY(resolve(&stream));
    return allocate(STREAM_ORDERED, pointer, bytes);
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
    ENTER_CONTEXT;
    if (flags > 7) return refuse(CUDA_ERROR_INVALID_VALUE, "pinned memory with flags %#x", flags);
    return allocate(PINNED, pointer, bytes);
}

CUresult cuMemAllocHost_v2(void **pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

CUresult cuMemFree_v2(void *pointer) {
    ENTER_CONTEXT;
    return release(pointer, 1 << DEVICE | 1 << STREAM_ORDERED | 1 << MANAGED);
}

CUresult cuMemFreeAsync(void *pointer, CUstream stream) {
    ENTER_CONTEXT;
    TRY(resolve(&stream));
    return release(pointer, 1 << DEVICE | 1 << STREAM_ORDERED);
}

CUresult cuMemFreeHost(void *pointer) {
    ENTER_CONTEXT;
    return release(pointer, 1 << PINNED);
}

CUresult cuMemHostRegister_v2(void *pointer, size_t bytes, unsigned flags) {
    ENTER_CONTEXT;
    if (!pointer || !bytes || flags > 15 || is_on_device(pointer))
        return refuse(CUDA_ERROR_INVALID_VALUE, "cannot pin %zu bytes at %p with flags %#x", bytes, pointer, flags);
    size_t i = search(pointer);
    if (i < region_count && regions[i]->start < (char *)pointer + bytes)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    add(REGISTERED, pointer, pointer, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pointer) {
    ENTER_CONTEXT;
    return region_at(pointer) ? release(pointer, 1 << REGISTERED) : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

static CUresult read_attribute(const Region *region, int attribute, void *value) {
    static const Region unknown;
    const Region *r = region ? region : &unknown;
    unsigned memory_type = r->kind >= PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    switch (attribute) {
    case CU_POINTER_CONTEXT: *(CUcontext *)value = r->context; break;
    case CU_POINTER_MEMORY_TYPE: *(unsigned *)value = region ? memory_type : 0; break;
    case CU_POINTER_BUFFER_ID: *(unsigned long long *)value = r->id; break;
    case CU_POINTER_IS_MANAGED: *(unsigned *)value = r->kind == MANAGED; break;
    case CU_POINTER_DEVICE_ORDINAL: *(int *)value = r->device; break;
    case CU_POINTER_RANGE_START_ADDR: *(void **)value = r->start; break;
    case CU_POINTER_RANGE_SIZE: *(size_t *)value = r->bytes; break;
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "the stand-in lacks pointer attribute %d", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, int attribute, const void *pointer) {
    ENTER;
    Region *region = region_at(pointer);
    return region ? read_attribute(region, attribute, value) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const void *pointer) {
    ENTER;
    Region *region = region_at(pointer);
    for (unsigned i = 0; i < count; i++) TRY(read_attribute(region, attributes[i], values[i]));
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, void *pointer) {
    ENTER_CONTEXT;
    Region *region = allocation_at(pointer, 1 << DEVICE);
    if (!region) return CUDA_ERROR_INVALID_VALUE;
    Export export;
    memset(&export, 0, sizeof export), memset(handle, 0, sizeof *handle);
    export.magic = HANDLE_MAGIC, export.process = getpid(), export.descriptor = arena_file;
    export.offset = region->start - arena, export.bytes = region->bytes, export.id = region->id;
    memcpy(handle, &export, sizeof export);
    return CUDA_SUCCESS;
}

static Region *import(const Export *export) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", export->process, export->descriptor);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) return NULL;
    size_t in_page = export->offset % getpagesize(), bytes = in_page + export->bytes;
    char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, export->offset - in_page);
    close(file);
    return data == MAP_FAILED ? NULL : add(IMPORTED, reserve(bytes) + in_page, data + in_page, export->bytes);
}

CUresult cuIpcOpenMemHandle_v2(void **pointer, CUipcMemHandle handle, unsigned flags) {
    ENTER_CONTEXT;
    Export export;
    memcpy(&export, &handle, sizeof export);
    if (flags != CU_IPC_LAZY_PEER_ACCESS) return refuse(CUDA_ERROR_INVALID_VALUE, "IPC with flags %#x", flags);
    if (export.magic != HANDLE_MAGIC) return refuse(CUDA_ERROR_INVALID_HANDLE, "this is no IPC handle");
    if (export.process == getpid()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the IPC handle is this process's own");
    if (is_set("STAND_IN_IPC", "refuse")) return CUDA_ERROR_MAP_FAILED;
    for (size_t i = 0; i < region_count; i++) {
        Region *open = regions[i];
        if (memcmp(&open->handle, &handle, sizeof handle) || open->device != current()->device) continue;
        /* Only one context of a device may hold it. */
        if (open->context != current()) return CUDA_ERROR_MAP_FAILED;
        open->opens++, *pointer = open->start;
        return CUDA_SUCCESS;
    }
    Region *region = import(&export);
    if (!region) return CUDA_ERROR_MAP_FAILED;
    region->handle = handle, *pointer = region->start;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(void *pointer) {
    ENTER_CONTEXT;
    return release(pointer, 1 << IMPORTED);
}
