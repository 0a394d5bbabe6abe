// ranks: 2
// launch: -genv TUTTI_SINGLE_COPY auto | -genv TUTTI_SINGLE_COPY off
// Bad arguments, accesses outside a window and calls in the wrong epoch give their error class and change no memory.
#include "rma_window.h"

#define FAILS(class, call) CHECK(class_of(call) == (class), "no %s from %s", #class, #call)

static void misuse(int kind) {
    Window w = open_window(kind, 4);
    int other = 1 - rank;
    long data[2] = {1, 1};
    double real = 1;
    MPI_Aint first = at(&w, other, 0);
    int has_epochs = !(IS_OPEN_MPI && kind == ALLOCATED);
    if (has_epochs) FAILS(MPI_ERR_RMA_SYNC, MPI_Put(data, 1, MPI_LONG, other, first, 1, MPI_LONG, w.win));
    if (has_epochs) FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(other, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(w.win));
    FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(-1, other, 0, w.win));
    FAILS(MPI_ERR_ASSERT, MPI_Win_lock_all(MPI_MODE_NOPUT, w.win));
    FAILS(kind == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR, MPI_Win_attach(w.win, w.own + 1, 1));

    OK(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    if (has_epochs) FAILS(MPI_ERR_RMA_SYNC, MPI_Put(data, 1, MPI_LONG, rank, at(&w, rank, 0), 1, MPI_LONG, w.win));
    FAILS(MPI_ERR_RANK, MPI_Put(data, 1, MPI_LONG, size, first, 1, MPI_LONG, w.win));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(data, 2, MPI_LONG, other, first, 1, MPI_LONG, w.win));
    FAILS(MPI_ERR_TYPE, MPI_Accumulate(&real, 1, MPI_DOUBLE, other, first, 1, MPI_LONG, MPI_SUM, w.win));
    FAILS(MPI_ERR_OP, MPI_Accumulate(&real, 1, MPI_DOUBLE, other, first, 1, MPI_DOUBLE, MPI_BOR, w.win));
    /* Only the target may know what is attached, and then the error comes with the flush. */
    int put = MPI_Put(data, 2, MPI_LONG, other, at(&w, other, 3), 2, MPI_LONG, w.win);
    FAILS(MPI_ERR_RMA_RANGE, put ? put : MPI_Win_flush(other, w.win));
    int get = MPI_Get(data, 1, MPI_LONG, other, at(&w, other, 4), 1, MPI_LONG, w.win);
    FAILS(MPI_ERR_RMA_RANGE, get ? get : MPI_Win_flush(other, w.win));
    OK(MPI_Win_unlock(other, w.win));

    OK(MPI_Win_fence(0, w.win));
    CHECK(!w.own[0] && !w.own[1] && !w.own[2] && !w.own[3] && data[0] == 1, "kind %d: memory changed", kind);
    close_window(&w);
}

int main(void) {
    start();
    void *memory;
    MPI_Win win;
    for (int kind = 0; kind < KINDS; kind++) misuse(kind);
    FAILS(MPI_ERR_SIZE, MPI_Win_allocate(-1, 1, MPI_INFO_NULL, WORLD, &memory, &win));
    FAILS(MPI_ERR_DISP, MPI_Win_allocate(1, 0, MPI_INFO_NULL, WORLD, &memory, &win));
    FAILS(MPI_ERR_NO_MEM, MPI_Win_allocate(rank ? 1L << 60 : 8, 1, MPI_INFO_NULL, WORLD, &memory, &win));
    FAILS(MPI_ERR_NO_MEM, MPI_Alloc_mem(1L << 60, MPI_INFO_NULL, &memory));
    if (!IS_OPEN_MPI) FAILS(MPI_ERR_BASE, MPI_Free_mem(&memory));
    return finish(WORLD, "rma_errors");
}
