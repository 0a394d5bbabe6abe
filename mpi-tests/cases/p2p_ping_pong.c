// ranks: 2
// Where two ranks take turns, a wait leaves later messages in the ring. One test or probe still finds any of them, and
// they keep their order, whatever the length of a turn.
#include "check.h"
#include <sched.h>
#include <stdatomic.h>

enum { ROUNDS = 600, LONGEST_TURN = 12 };
static atomic_int *rounds_sent; /* By each rank. Watching it makes no progress. */

static int value_of(int round, int message) { return round * LONGEST_TURN + message; }

/* Finds the last message of a turn in one call, and receives it. */
static void take_last(int round, int last, int *into) {
    int found = 0;
    MPI_Request request;
    if (round % 2) {
        OK(MPI_Iprobe(1 - rank, last, WORLD, &found, MPI_STATUS_IGNORE));
        OK(MPI_Recv(into, 1, MPI_INT, 1 - rank, last, WORLD, MPI_STATUS_IGNORE));
    } else {
        OK(MPI_Irecv(into, 1, MPI_INT, 1 - rank, last, WORLD, &request));
        OK(MPI_Test(&request, &found, MPI_STATUS_IGNORE));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    CHECK(found, "round %d missed message %d, which had arrived", round, last);
}

static void take_turn(int round, int length) {
    int got[LONGEST_TURN], last = length - 1;
    MPI_Request first;
    OK(MPI_Irecv(&got[0], 1, MPI_INT, 1 - rank, MPI_ANY_TAG, WORLD, &first));
    for (int message = 0; message < length; message++)
        OK(MPI_Send(&(int){value_of(round, message)}, 1, MPI_INT, 1 - rank, message, WORLD));
    rounds_sent[rank] = round + 1;
    while (rounds_sent[1 - rank] <= round) sched_yield();
    OK(MPI_Wait(&first, MPI_STATUS_IGNORE));
    if (last > 0) take_last(round, last, &got[last]);
    for (int message = 1; message < last; message++)
        OK(MPI_Recv(&got[message], 1, MPI_INT, 1 - rank, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE));
    for (int message = 0; message < length; message++)
        CHECK(got[message] == value_of(round, message), "round %d: message %d is %d", round, message, got[message]);
}

int main(void) {
    MPI_Win window;
    MPI_Aint bytes;
    int unit;
    start();
    OK(MPI_Win_allocate_shared(sizeof *rounds_sent, 1, MPI_INFO_NULL, WORLD, &rounds_sent, &window));
    *rounds_sent = 0;
    OK(MPI_Win_shared_query(window, 0, &bytes, &unit, &rounds_sent));
    OK(MPI_Barrier(WORLD));
    for (int round = 0; round < ROUNDS; round++) take_turn(round, 1 + round / 10 % LONGEST_TURN);
    OK(MPI_Win_free(&window));
    return finish(WORLD, "%d rounds", ROUNDS);
}
