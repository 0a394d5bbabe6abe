/* Copies and fills, after "API synchronization behavior" in the reference:
 *
 *   asynchronous                      nothing is read or written before a synchronisation. With pageable memory such
 *                                     a call "might be synchronous", which promises nothing either.
 *   synchronous, pageable to device   waits for the stream and reads the source, but has not landed on return
 *   synchronous, device to device     does not wait, nor does a fill of device memory
 *   synchronous, any other            has landed on return */
#include "state.h"

enum { MAX_PITCH = INT32_MAX };

static struct {
    long countdown;
    CUresult error;
    int when;
} planned_failure;

void stand_in_fail_copy(long nth, CUresult error, int when) {
    LOCK;
    planned_failure.countdown = nth, planned_failure.error = error, planned_failure.when = when;
}

/* Finds the bytes of one side. Its region is null for pageable memory. */
static CUresult locate(const Side2D *side, size_t width, size_t height, char **data, const Region **found) {
    int type = side->memory_type;
    if (type != CU_MEMORYTYPE_HOST && type != CU_MEMORYTYPE_DEVICE && type != CU_MEMORYTYPE_UNIFIED)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a copy with memory type %d", type);
    char *start = (char *)(type == CU_MEMORYTYPE_HOST ? side->host : side->device) + side->y * side->pitch + side->x;
    size_t span = (height - 1) * side->pitch + width;
    const Region *region = *found = region_at(start);
    if (type == CU_MEMORYTYPE_HOST && is_on_device(start))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the host side of a copy, %p, is on a device", start);
    if (!region && (type == CU_MEMORYTYPE_DEVICE || is_on_device(start) || !start))
        return refuse(CUDA_ERROR_INVALID_VALUE, "one side of a copy, %p, is in no allocation", start);
    if (region && span > region->bytes - (start - region->start))
        return refuse(CUDA_ERROR_INVALID_VALUE, "a copy over %zu bytes from offset %td leaves an allocation of %zu",
                      span, start - region->start, region->bytes);
    *data = region ? region->data + (start - region->start) : start;
    return CUDA_SUCCESS;
}

static bool is_device_memory(const Region *region) { return region && region->kind <= IMPORTED; }

static void stage(Work *work) {
    work->staged = malloc(work->width * work->height);
    for (size_t row = 0; row < work->height; row++)
        memcpy(work->staged + row * work->width, work->from + row * work->from_pitch, work->width);
    work->from = work->staged, work->from_pitch = work->width;
}

static CUresult copy(const Copy2D *c, CUstream stream, bool is_async) {
    TRY(resolve(&stream));
    counts.copies++;
    if (!c->width || !c->height) return CUDA_SUCCESS;
    Work work = {.to_pitch = c->to.pitch, .from_pitch = c->from.pitch, .width = c->width, .height = c->height};
    char *from;
    TRY(locate(&c->from, c->width, c->height, &from, &work.from_region));
    TRY(locate(&c->to, c->width, c->height, &work.to, &work.to_region));
    work.from = from;
    if (work.to < from + c->width && from < work.to + c->width)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the two sides of a copy overlap");
    if (planned_failure.countdown && !--planned_failure.countdown) {
        counts.failures++;
        planned_failure.countdown = planned_failure.when == FAIL_FOR_GOOD;
        if (planned_failure.when != FAIL_AT_SYNCHRONISATION) return planned_failure.error;
        work.failure = planned_failure.error;
    }
    bool is_staged = !is_async && !work.from_region && is_device_memory(work.to_region);
    if (is_staged) {
        TRY(synchronise(stream));
        stage(&work);
    }
    queue(stream, work);
    bool is_within_devices = is_device_memory(work.from_region) && is_device_memory(work.to_region);
    return is_async || is_staged || is_within_devices ? CUDA_SUCCESS : synchronise(stream);
}

static CUresult copy_rows(const Copy2D *c, CUstream stream, bool is_async) {
    for (const Side2D *side = &c->from; side; side = side == &c->from ? &c->to : NULL)
        if (side->pitch > MAX_PITCH || side->pitch < c->width + side->x)
            return refuse(CUDA_ERROR_INVALID_VALUE, "a pitch of %zu for rows of %zu bytes", side->pitch, c->width);
    return copy(c, stream, is_async);
}

CUresult cuMemcpy2D_v2(const Copy2D *c) {
    ENTER_CONTEXT;
    return copy_rows(c, NULL, false);
}

CUresult cuMemcpy2DAsync_v2(const Copy2D *c, CUstream stream) {
    ENTER_CONTEXT;
    return copy_rows(c, stream, true);
}

static Side2D side(int memory_type, const void *address) {
    return (Side2D){.memory_type = memory_type, .host = address, .device = address};
}

#define LINEAR_COPIES(synchronous, asynchronous, from_type, to_type)                                                   \
    CUresult synchronous(void *to, const void *from, size_t bytes) {                                                   \
        ENTER_CONTEXT;                                                                                                 \
        return copy(&(Copy2D){side(from_type, from), side(to_type, to), bytes, 1}, NULL, false);                       \
    }                                                                                                                  \
    CUresult asynchronous(void *to, const void *from, size_t bytes, CUstream stream) {                                 \
        ENTER_CONTEXT;                                                                                                 \
        return copy(&(Copy2D){side(from_type, from), side(to_type, to), bytes, 1}, stream, true);                      \
    }

LINEAR_COPIES(cuMemcpy, cuMemcpyAsync, CU_MEMORYTYPE_UNIFIED, CU_MEMORYTYPE_UNIFIED)
LINEAR_COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE)
LINEAR_COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST)
LINEAR_COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_DEVICE)

/* A fill is a copy of one element to `count` rows. */
static CUresult fill(void *to, const void *element, size_t width, size_t count, CUstream stream, bool is_async) {
    TRY(resolve(&stream));
    if (!count) return CUDA_SUCCESS;
    if ((uintptr_t)to % width) return refuse(CUDA_ERROR_INVALID_VALUE, "a fill at %p is misaligned", to);
    Work work = {.to_pitch = width, .width = width, .height = count};
    Side2D target = side(CU_MEMORYTYPE_DEVICE, to);
    TRY(locate(&target, width * count, 1, &work.to, &work.to_region));
    work.from = work.staged = memcpy(malloc(width), element, width);
    queue(stream, work);
    return is_async || work.to_region->kind < PINNED ? CUDA_SUCCESS : synchronise(stream);
}

CUresult cuMemsetD8_v2(void *to, unsigned char value, size_t count) {
    ENTER_CONTEXT;
    return fill(to, &value, sizeof value, count, NULL, false);
}

CUresult cuMemsetD32_v2(void *to, unsigned value, size_t count) {
    ENTER_CONTEXT;
    return fill(to, &value, sizeof value, count, NULL, false);
}

CUresult cuMemsetD8Async(void *to, unsigned char value, size_t count, CUstream stream) {
    ENTER_CONTEXT;
    return fill(to, &value, sizeof value, count, stream, true);
}
