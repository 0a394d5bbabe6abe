// ranks: 2 3 5
// Sparse exchanges (NBX) in a row under one tag never take each other's messages. FEniCSx counts on that.
#include "check.h"

enum { ROUNDS = 300 };

/* Whether a message was waiting. It must be of this round. */
static int receive_any(int round) {
    int found, got = round;
    MPI_Status status;
    MPI_Message message;
    if (round / 50 % 2) {
        OK(MPI_Improbe(MPI_ANY_SOURCE, 0, WORLD, &found, &message, &status));
        if (found) OK(MPI_Mrecv(&got, 1, MPI_INT, &message, &status));
    } else {
        OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, &status));
        if (found) OK(MPI_Recv(&got, 1, MPI_INT, status.MPI_SOURCE, 0, WORLD, &status));
    }
    CHECK(got == round, "round %d took a message of round %d", round, got);
    return found;
}

static void exchange(int round) {
    MPI_Request sends[2], barrier = MPI_REQUEST_NULL;
    MPI_Status statuses[2];
    int received = 0, sent = 0, done = 0;
    OK(MPI_Issend(&round, 1, MPI_INT, (rank + 1) % size, 0, WORLD, &sends[0]));
    OK(MPI_Issend(&round, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD, &sends[1]));
    while (!done) {
        received += receive_any(round);
        if (sent) {
            OK(MPI_Test(&barrier, &done, MPI_STATUS_IGNORE));
        } else {
            OK(MPI_Testall(2, sends, &sent, statuses));
            if (sent) OK(MPI_Ibarrier(WORLD, &barrier));
        }
    }
    CHECK(received == 2, "round %d received %d messages", round, received);
}

/* Rank 0 finds a message from after the barrier by probing alone, and only then looks at its own request. */
static void probe_past_barrier(void) {
    MPI_Request barrier;
    int round = ROUNDS;
    OK(MPI_Ibarrier(WORLD, &barrier));
    while (rank == 0 && !receive_any(round)) {}
    OK(MPI_Wait(&barrier, MPI_STATUS_IGNORE));
    if (rank == 1) OK(MPI_Ssend(&round, 1, MPI_INT, 0, 0, WORLD));
}

int main(void) {
    start();
    for (int round = 0; round < ROUNDS; round++) exchange(round);
    probe_past_barrier();
    return finish(WORLD, "%d exchanges", ROUNDS);
}
