// ranks: 3
// runs: 0 | 1
// launch: --ft
// A rank dies holding a lock. Every synchronisation that needs it fails, none hangs, and windows can be
// freed and made anew after a shrink. Arg: whether the library allocates the memory.
#include "ft.h"

enum { VICTIM = 1 };

static int create(MPI_Comm comm, int allocates, MPI_Win *win) {
    static long own[4];
    static int used;
    long *base;
    int e = allocates ? MPI_Win_allocate(sizeof(long), sizeof(long), MPI_INFO_NULL, comm, &base, win)
                      : MPI_Win_create(&own[used++ % 4], sizeof(long), sizeof(long), MPI_INFO_NULL, comm, win);
    return e ?: MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
}

/* The first error of an epoch that adds to `target`. */
static int add_under_lock(MPI_Win win, int target) {
    long one = 1, old;
    int e = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    if (e) return e;
    e = MPI_Fetch_and_op(&one, &old, MPI_LONG, target, 0, MPI_SUM, win);
    int unlocked = MPI_Win_unlock(target, win);
    return e ?: unlocked;
}

int main(int argc, char **argv) {
    start();
    int allocates = arg(argc, argv, 1, 0);
    MPI_Win locked, fenced, exposed;
    MPI_Group world, victim;
    MPI_Comm comm = WORLD;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &(int){VICTIM}, &victim);
    OK(create(WORLD, allocates, &locked));
    OK(create(WORLD, allocates, &fenced));
    OK(create(WORLD, allocates, &exposed));
    if (rank == VICTIM) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, locked));
        OK(MPI_Put(&(long){0}, 1, MPI_LONG, 0, 0, 1, MPI_LONG, locked));
        OK(MPI_Win_flush(0, locked));
    }
    meet(WORLD);
    if (rank == VICTIM) usleep(20000), raise(SIGKILL);
    /* The dead rank's lock may be handed on, or reported. */
    int e = add_under_lock(locked, 0);
    CHECK(!e || is_fault(e), "the lock of a dead rank gave class %d", class_of(e));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Win_fence(0, fenced));
    FAILS(MPIX_ERR_PROC_FAILED, add_under_lock(locked, VICTIM));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Win_post(victim, 0, exposed) ?: MPI_Win_wait(exposed));
    MPI_Win *windows[] = {&locked, &fenced, &exposed};
    for (int i = 0; i < 3; i++) {
        e = MPI_Win_free(windows[i]);
        CHECK(!e || is_fault(e), "freeing window %d gave class %d", i, class_of(e));
    }
    FAILS(MPIX_ERR_PROC_FAILED, create(WORLD, allocates, &locked));
    shrink(&comm);
    OK(create(comm, allocates, &locked));
    OK(add_under_lock(locked, 0));
    OK(MPI_Win_free(&locked));
    return finish(comm, "ft_window");
}
