// ranks: 2
// runs: 0 | 1 | 2
// launch: --ft -genv TUTTI_UNEXPECTED_MIB 16
// abis: standard
// Messages that nobody can receive any more are dropped, and those for a communicator that is yet to be made are not.
// Arg: they come 0 before their communicator is freed, 1 after that, 2 around its revocation.
#include "ft.h"

enum { ROUNDS = 100, MESSAGES = 100, BYTES = 8192 };

int main(int argc, char **argv) {
    static char data[BYTES];
    int mode = arg(argc, argv, 1, 0), word = 0;
    MPI_Comm parent, late;
    start();
    MPI_Comm_dup(WORLD, &parent);
    if (rank == 0) MPI_Comm_dup(parent, &late), MPI_Send(&(int){42}, 1, MPI_INT, 1, 0, late);
    long before = rss_kib();
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Request sends[MESSAGES];
        MPI_Comm_dup(WORLD, &comm);
        if (rank == 1 && mode == 1) MPI_Comm_free(&comm);
        if (rank == 1) OK(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD));
        if (rank == 1 && mode == 2) MPIX_Comm_revoke(comm);
        if (rank == 0) {
            OK(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE));
            for (int i = 0; i < MESSAGES; i++) MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, comm, &sends[i]);
            for (int i = 0; i < MESSAGES; i++) MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        }
        OK(MPI_Sendrecv(NULL, 0, MPI_BYTE, !rank, 1, NULL, 0, MPI_BYTE, !rank, 1, WORLD, MPI_STATUS_IGNORE));
        if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
    }
    long grew = (rss_kib() - before) >> 10;
    CHECK(grew < 10, "grew by %ld MiB", grew);
    if (rank == 1) MPI_Comm_dup(parent, &late), MPI_Recv(&word, 1, MPI_INT, 0, 0, late, MPI_STATUS_IGNORE);
    CHECK(rank == 0 || word == 42, "the early message is %d", word);
    MPI_Comm_free(&late);
    MPI_Comm_free(&parent);
    return finish(WORLD, "comm_backlog");
}
