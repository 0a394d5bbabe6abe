// ranks: 3
// launch: --ft | --ft -genv TUTTI_SINGLE_COPY off
// runs: 0 | 1
// abis: standard
// A rank dies holding a lock. Calls that depend on it fail, and the rest of the window stays usable. Arg: window kind.
#include "rma_window.h"

#define FAILS(call) CHECK(class_of(call) == MPIX_ERR_PROC_FAILED, "no failure from %s", #call)

int main(int argc, char **argv) {
    start();
    Window w = open_window(arg(argc, argv, 1, ALLOCATED), 1);
    int victim = 2;
    long value = 5;
    MPI_Comm survivors;
    MPI_Comm_split(WORLD, rank == victim, 0, &survivors);
    if (rank == victim) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win));
        for (int other = 0; other < victim; other++) MPI_Ssend(NULL, 0, MPI_INT, other, 0, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    OK(MPI_Recv(NULL, 0, MPI_INT, victim, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(survivors));
    if (rank == 0) MPI_Send(NULL, 0, MPI_INT, victim, 0, WORLD);
    FAILS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win));
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, victim, 0, w.win));

    FAILS(MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win));
    OK(MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, w.win));
    OK(MPI_Accumulate(&value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_SUM, w.win));
    OK(MPI_Win_unlock(1, w.win));
    OK(MPI_Barrier(survivors));
    CHECK(w.own[0] == 10 * rank, "the window holds %ld", w.own[0]);

    FAILS(MPI_Win_fence(0, w.win));
    FAILS(MPI_Win_free(&w.win));
    CHECK(w.win == MPI_WIN_NULL, "the window was not freed");
    return finish(survivors, "rma_death");
}
