// ranks: 5
// launch: | -genv TUTTI_TRANSPORT fabric
// abis: standard mpich
// MPI_Win_lock_all excludes writers, and neither waits for the other for ever.
#include "rma_window.h"

enum { ROUNDS = 60 };

int main(void) {
    start();
    srandom(rank);
    Window w = open_window(ON_HEAP, 2);
    for (long round = 1; round <= ROUNDS; round++) {
        int target = random() % size;
        long pair[2];
        if (random() % 2) {
            OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win));
            for (int half = 0; half < 2; half++) {
                OK(MPI_Put(&round, 1, MPI_LONG, target, at(&w, target, half), 1, MPI_LONG, w.win));
                OK(MPI_Win_flush(target, w.win));
                usleep(200);
            }
            OK(MPI_Win_unlock(target, w.win));
            continue;
        }
        OK(MPI_Win_lock_all(0, w.win));
        for (target = 0; target < size; target++) {
            OK(MPI_Get(pair, 2, MPI_LONG, target, at(&w, target, 0), 2, MPI_LONG, w.win));
            OK(MPI_Win_flush(target, w.win));
            CHECK(pair[0] == pair[1], "rank %d was read between two writes", target);
        }
        OK(MPI_Win_unlock_all(w.win));
    }
    close_window(&w);
    return finish(WORLD, "rma_lock_all");
}
