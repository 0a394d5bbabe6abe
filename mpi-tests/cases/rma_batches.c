// ranks: 2 4
// runs: 1 0 | 2 1
// abis: standard
// Operations on unmapped memory happen once and in order, whether their target polls, computes or keeps changing between
// the two. Args: seed, whether the kernel refuses its copies halfway.
#include "rma_window.h"
#include "deny.h"

enum { ITEMS = 30000, ROUNDS = 400, COUNTER = 0, CELLS = 1, STRIDE = 3 };

static long data[ITEMS], fetched[ITEMS], tickets[ROUNDS];

static void compute(double seconds) {
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {}
}

/* Each origin has a part of its own in the next rank's window, whose contents it knows. */
static void one_round(Window *w, MPI_Datatype spaced, int round) {
    static const int lengths[] = {1, 2, 100, 5000, ITEMS / STRIDE};
    int target = (rank + 1) % size, n = lengths[random() % 5], is_spaced = random() % 2, adds = random() % 4, wrong = 0;
    MPI_Datatype there = is_spaced ? spaced : MPI_LONG;
    MPI_Aint place = at(w, target, CELLS);
    long one = 1;
    for (int i = 0; i < n; i++) data[i] = round + i;
    OK(MPI_Accumulate(data, n, MPI_LONG, target, place, n, there, MPI_REPLACE, w->win));
    for (int add = 0; add < adds; add++) OK(MPI_Accumulate(data, n, MPI_LONG, target, place, n, there, MPI_SUM, w->win));
    OK(MPI_Fetch_and_op(&one, &tickets[round], MPI_LONG, 0, at(w, 0, COUNTER), MPI_SUM, w->win));
    if (random() % 2) {
        OK(MPI_Get_accumulate(NULL, 0, MPI_LONG, fetched, n, MPI_LONG, target, place, n, there, MPI_NO_OP, w->win));
    } else {
        OK(MPI_Win_flush(target, w->win));
        OK(MPI_Get(fetched, n, MPI_LONG, target, place, n, there, w->win));
    }
    OK(MPI_Win_flush_all(w->win));
    for (int i = 0; i < n; i++) wrong += fetched[i] != (1 + adds) * data[i];
    CHECK(!wrong, "round %d: %d of %d items are wrong", round, wrong, n);
    CHECK(!round || tickets[round] > tickets[round - 1], "round %d: the counter went back", round);
}

int main(int argc, char **argv) {
    MPI_Datatype spaced;
    start();
    srandom(arg(argc, argv, 1, 1) * 100 + rank);
    MPI_Type_create_resized(MPI_LONG, 0, STRIDE * sizeof(long), &spaced), MPI_Type_commit(&spaced);
    Window windows[] = {open_window(ON_HEAP, CELLS + ITEMS), open_window(DYNAMIC, CELLS + ITEMS)};
    for (Window *w = windows; w < windows + 2; w++) {
        OK(MPI_Win_lock_all(0, w->win));
        for (int round = 0; round < ROUNDS; round++) {
            if (w == windows && round == ROUNDS / 2 && arg(argc, argv, 2, 0)) deny(SYS_process_vm_readv), deny(SYS_process_vm_writev);
            one_round(w, spaced, round);
            if (random() % 4 == 0) compute(random() % 200 * 1e-6);
        }
        OK(MPI_Win_unlock_all(w->win));
        long sum = 0, all = size * ROUNDS;
        for (int round = 0; round < ROUNDS; round++) sum += tickets[round];
        OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, WORLD));
        CHECK(sum == all * (all - 1) / 2 && (rank || w->own[COUNTER] == all), "a ticket was lost or given twice");
        close_window(w);
    }
    MPI_Type_free(&spaced);
    return finish(WORLD, "rma_batches");
}
