// ranks: 3
// abis: standard
// MPI_Iprobe finds a message from a rank that has left a nonblocking barrier, although a third rank makes no call
// until then, and the barrier's end here would depend on it.
#include "check.h"

static void await_file(const char *name) {
    while (access(name, F_OK)) usleep(1000);
}

static void make_file(const char *name) { fclose(fopen(name, "w")); }

int main(void) {
    int word = 7, found = 0, done = 0;
    MPI_Request barrier;
    start();
    if (rank != 0) await_file("entered");
    OK(MPI_Ibarrier(WORLD, &barrier));
    if (rank == 0) make_file("entered"), await_file("found");
    if (rank == 1) {
        OK(MPI_Wait(&barrier, MPI_STATUS_IGNORE));
        OK(MPI_Ssend(&word, 1, MPI_INT, 2, 0, WORLD));
    }
    if (rank == 2) {
        while (!found) OK(MPI_Iprobe(1, 0, WORLD, &found, MPI_STATUS_IGNORE));
        OK(MPI_Test(&barrier, &done, MPI_STATUS_IGNORE));
        CHECK(done, "the message was found before the barrier's end");
        OK(MPI_Recv(&word, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
        make_file("found");
    }
    OK(MPI_Wait(&barrier, MPI_STATUS_IGNORE));
    OK(MPI_Ibarrier(WORLD, &barrier));
    OK(MPI_Wait(&barrier, MPI_STATUS_IGNORE));
    return finish(WORLD, "p2p_probe_past_barrier");
}
