// ranks: 2
/* A sender overwrites a long message as soon as its send has ended. It dawdles before it waits, so that
 * the receiver starts to fetch the data itself at any moment of the sender's own work. */
#include "check.h"

enum { ROUNDS = 24000, LONGEST = 40000 };
static long sent[LONGEST], received[LONGEST];

static void fill(long value, int count) {
    for (int i = 0; i < count; i++) sent[i] = value;
}

int main(void) {
    start();
    unsigned seed = 1;
    for (long round = 0; round < ROUNDS; round++) {
        int count = 2049 + rand_r(&seed) % (LONGEST - 2049), sender = round / 100 % 2;
        double dawdle = rand_r(&seed) % 100 * 1e-6;
        MPI_Request request;
        if (rank == sender) fill(round, count);
        else OK(MPI_Irecv(received, count, MPI_LONG, sender, 0, WORLD, &request));
        MPI_Barrier(WORLD);
        if (rank == sender) {
            OK(MPI_Isend(sent, count, MPI_LONG, !sender, 0, WORLD, &request));
            for (double until = MPI_Wtime() + dawdle; MPI_Wtime() < until;) {}
        }
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (rank == sender) fill(-1, count);
        else for (int i = 0; i < count; i++) CHECK(received[i] == round, "round %ld, item %d", round, i);
    }
    return finish(WORLD, "p2p_reuse");
}
