/* Streams and events. Work waits in its stream until a synchronisation needs it, or needs work that must follow it. */
#include "state.h"

#define CU_STREAM_LEGACY ((CUstream)1)

struct Event {
    CUevent next;
    CUcontext context;
    CUstream stream;
    unsigned long long number;
    bool is_live, was_queried;
};

static CUstream streams; /* The live ones, as are the events. */
static CUevent events;
static unsigned long long last_number;

static bool is_legacy(CUstream stream) { return stream == &stream->context->legacy; }

/* The legacy default stream and a blocking stream of its context each wait for the other's earlier work. */
static bool are_ordered(CUstream a, CUstream b) {
    return a->context == b->context && is_legacy(a) != is_legacy(b) && a->is_blocking && b->is_blocking;
}

static void carry_out(CUstream stream, Work *work) {
    if (work->failure) stream->failure = work->failure;
    if (work->kernel) work->kernel(work->staged);
    for (size_t row = 0; row < work->height && !work->failure; row++)
        memcpy(work->to + row * work->to_pitch, work->from + row * work->from_pitch, work->width);
    counts.in_flight -= work->height > 0;
    free(work->staged), free(work);
}

static void run_until(CUstream stream, unsigned long long number) {
    for (Work *work; (work = stream->first) && work->number <= number;) {
        for (CUstream other = streams; other; other = other->next)
            if (are_ordered(stream, other)) run_until(other, work->number - 1);
        stream->first = work->next;
        carry_out(stream, work);
    }
}

static CUresult wait_until(CUstream stream, unsigned long long number) {
    run_until(stream, number);
    CUresult failure = stream->failure;
    stream->failure = CUDA_SUCCESS;
    return failure;
}

void queue(CUstream stream, Work work) {
    static int is_early = -1;
    if (is_early < 0) is_early = is_set("STAND_IN_COPIES", "early");
    Work *queued = malloc(sizeof *queued);
    *queued = work, queued->number = ++last_number;
    *(stream->first ? &stream->last->next : &stream->first) = queued;
    stream->last = queued;
    if (work.height) counts.overlaps += counts.in_flight++ > 0;
    if (is_early) run_until(stream, last_number);
}

CUresult synchronise(CUstream stream) {
    if (is_legacy(stream)) queue(stream, (Work){0});
    return wait_until(stream, last_number);
}

void finish_work_on(const Region *region) {
    for (CUstream stream = streams; stream; stream = stream->next) {
        unsigned long long number = 0;
        for (Work *work = stream->first; work; work = work->next)
            if (work->to_region == region || work->from_region == region) number = work->number;
        run_until(stream, number);
    }
}

static void open_stream(CUstream stream, CUcontext context, bool is_blocking) {
    *stream = (struct Stream){.next = streams, .context = context, .is_live = true, .is_blocking = is_blocking};
    streams = stream;
    counts.streams += !is_legacy(stream);
}

static void close_stream(CUstream stream) {
    run_until(stream, last_number);
    CUstream *link = &streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next, stream->is_live = false;
    counts.streams -= !is_legacy(stream);
}

static void close_event(CUevent event) {
    CUevent *link = &events;
    while (*link != event) link = &(*link)->next;
    *link = event->next, event->is_live = false;
    counts.events--;
}

void open_legacy_stream(CUcontext context) { open_stream(&context->legacy, context, true); }

void close_streams_and_events(CUcontext context) {
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->context == context) close_stream(stream);
    for (CUevent event = events; event; event = event->next)
        if (event->context == context) close_event(event);
}

CUresult resolve(CUstream *stream) {
    if (!*stream || *stream == CU_STREAM_LEGACY) *stream = &current()->legacy;
    CUstream known = streams;
    while (known && known != *stream) known = known->next;
    if (!known) return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream, or its context, is destroyed");
    if (known->context != current()) return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is another context's");
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->context == current()) TRY(synchronise(stream));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER_CONTEXT;
    if (flags & ~CU_STREAM_NON_BLOCKING) return refuse(CUDA_ERROR_INVALID_VALUE, "a stream with flags %#x", flags);
    open_stream(*stream = malloc(sizeof **stream), current(), !flags);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER_CONTEXT;
    TRY(resolve(&stream));
    if (is_legacy(stream)) return refuse(CUDA_ERROR_INVALID_HANDLE, "the default stream cannot be destroyed");
    close_stream(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER_CONTEXT;
    TRY(resolve(&stream));
    return synchronise(stream);
}

static CUresult need_event(CUevent event) {
    if (event && event->is_live) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_HANDLE, "the event, or its context, is destroyed");
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER_CONTEXT;
    if (flags > 7) return refuse(CUDA_ERROR_INVALID_VALUE, "an event with flags %#x", flags);
    *event = malloc(sizeof **event);
    **event = (struct Event){.next = events, .context = current(), .is_live = true};
    events = *event, counts.events++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    ENTER_CONTEXT;
    TRY(need_event(event));
    close_event(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER_CONTEXT;
    TRY(need_event(event));
    TRY(resolve(&stream));
    if (event->context != stream->context) return refuse(CUDA_ERROR_INVALID_HANDLE, "the event is another context's");
    queue(stream, (Work){0});
    event->stream = stream, event->number = last_number, event->was_queried = false;
    return CUDA_SUCCESS;
}

/* A program that polls must get on, so only the first query finds the work unfinished. */
CUresult cuEventQuery(CUevent event) {
    ENTER_CONTEXT;
    TRY(need_event(event));
    if (!event->stream) return CUDA_SUCCESS;
    bool is_first = !event->was_queried;
    event->was_queried = true;
    if (is_first && event->stream->first && event->stream->first->number <= event->number) return CUDA_ERROR_NOT_READY;
    return wait_until(event->stream, event->number);
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER_CONTEXT;
    TRY(need_event(event));
    return event->stream ? wait_until(event->stream, event->number) : CUDA_SUCCESS;
}
