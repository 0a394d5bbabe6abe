// ranks: 2
// launch: --ft
// After a swap, a receive whose long message has come defers the choice of its protocol. It still ends rightly if,
// before the next step, it is cancelled, its communicator is revoked, or its sender dies.
#include "ft.h"

enum { BYTES = 1 << 20, ROUNDS = 20 };
static unsigned char sent[BYTES], received[BYTES];

/* Leaves rank 1 with a send of this value, and rank 0 with the receive. */
static MPI_Request defer(MPI_Comm comm, int value) {
    MPI_Request requests[2];
    OK(MPI_Irecv(received, BYTES, MPI_BYTE, 1 - rank, 0, comm, &requests[0]));
    OK(MPI_Isend(memset(sent, 0, BYTES), BYTES, MPI_BYTE, 1 - rank, 0, comm, &requests[1]));
    OK(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
    memset(sent, value, BYTES);
    meet(comm);
    if (rank == 1) OK(MPI_Isend(sent, BYTES, MPI_BYTE, 0, 1, comm, requests));
    if (rank == 0) OK(MPI_Probe(1, 1, comm, MPI_STATUS_IGNORE));
    if (rank == 0) OK(MPI_Irecv(received, BYTES, MPI_BYTE, 1, 1, comm, requests));
    return requests[0];
}

/* The message may outrun the fault, but then it is whole. */
static void ends_whole_or_with(int class, MPI_Request request) {
    MPI_Status status;
    int cancelled, e = MPI_Wait(&request, &status);
    CHECK(!e || class_of(e) == class, "class %d", class_of(e));
    if (e || rank == 1) return;
    OK(MPI_Test_cancelled(&status, &cancelled));
    CHECK(!cancelled && !memcmp(received, sent, BYTES), "the message is lost or torn");
}

int main(void) {
    MPI_Request request;
    MPI_Comm comm;
    start();
    for (int round = 1; round <= ROUNDS; round++) {
        request = defer(WORLD, round);
        if (rank == 0) OK(MPI_Cancel(&request));
        ends_whole_or_with(MPI_SUCCESS, request);

        OK(MPI_Comm_dup(WORLD, &comm));
        request = defer(comm, ROUNDS + round);
        if (rank == 0) OK(MPIX_Comm_revoke(comm));
        ends_whole_or_with(MPIX_ERR_REVOKED, request);
        OK(MPI_Comm_free(&comm));
    }
    int sender = getpid();
    int senders_faults = bad;
    OK(MPI_Bcast(&sender, 1, MPI_INT, 1, WORLD));
    OK(MPI_Bcast(&senders_faults, 1, MPI_INT, 1, WORLD));
    CHECK(!senders_faults, "the sender has failed %d checks", senders_faults);
    request = defer(WORLD, 255);
    while (rank == 1) pause();
    kill(sender, SIGKILL);
    while (!kill(sender, 0)) usleep(100);
    ends_whole_or_with(MPIX_ERR_PROC_FAILED, request);
    return finish_survivors("ft_deferred_receive", 1);
}
