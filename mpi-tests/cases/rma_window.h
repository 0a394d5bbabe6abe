/* Windows of every kind, for the cases on one-sided communication. */
#include "check.h"

enum { ALLOCATED, ON_HEAP, ON_ALLOC_MEM, DYNAMIC, KINDS, MOST_RANKS = 64 };

typedef struct {
    MPI_Win win;
    int kind;
    long *own;
    MPI_Aint start[MOST_RANKS];
} Window;

/* The displacement of a rank's item. */
static inline MPI_Aint at(const Window *w, int target, long item) { return w->start[target] + item * sizeof(long); }

/* `items` zeros on each rank. Errors are returned. */
static inline Window open_window(int kind, long items) {
    Window w = {.kind = kind};
    MPI_Aint bytes = items * sizeof(long), start = 0;
    if (kind == ON_HEAP || kind == DYNAMIC) w.own = malloc(bytes);
    if (kind == ON_ALLOC_MEM) OK(MPI_Alloc_mem(bytes + 4096, MPI_INFO_NULL, &w.own));
    if (kind == ON_ALLOC_MEM) w.own++;
    if (kind == ALLOCATED)
        OK(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &w.own, &w.win));
    else if (kind == DYNAMIC) {
        OK(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win));
        OK(MPI_Win_attach(w.win, w.own, bytes));
        MPI_Get_address(w.own, &start);
    } else
        OK(MPI_Win_create(w.own, bytes, 1, MPI_INFO_NULL, WORLD, &w.win));
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    memset(w.own, 0, bytes);
    MPI_Allgather(&start, 1, MPI_AINT, w.start, 1, MPI_AINT, WORLD);
    return w;
}

static inline void close_window(Window *w) {
    OK(MPI_Win_free(&w->win));
    if (w->kind == ON_HEAP || w->kind == DYNAMIC) free(w->own);
    if (w->kind == ON_ALLOC_MEM) OK(MPI_Free_mem(w->own - 1));
}
