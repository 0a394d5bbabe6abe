// The last rank runs a shell command while long messages go both ways between it and rank 0.
#include "ft.h"
int main(int argc, char **argv) {
    enum { BYTES = 64 << 20 };
    start();
    char *out = calloc(BYTES, 1), *in = calloc(BYTES, 1);
    int last = size - 1, other = rank ? 0 : last, done;
    MPI_Request requests[2];
    OK(MPI_Barrier(WORLD));
    if (rank == 0 || rank == last) {
        memset(out, 1, BYTES);
        OK(MPI_Irecv(in, BYTES, MPI_CHAR, other, 0, WORLD, &requests[0]));
        OK(MPI_Isend(out, BYTES, MPI_CHAR, other, 0, WORLD, &requests[1]));
    }
    if (rank == last) {
        while (!*(volatile char *)in) OK(MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE));
        if (system(argv[1]) == 0) pause();
        MPI_Abort(WORLD, 3);
    }
    for (int i = 0; i < 100; i++)
        OK(MPI_Sendrecv_replace(&i, 1, MPI_INT, !rank, 1, !rank, 1, WORLD, MPI_STATUS_IGNORE));
    if (rank == 0) {
        int received = MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        CHECK(is_fault(received) || !memchr(in, 0, BYTES), "half of a message was delivered");
        CHECK(is_fault(MPI_Wait(&requests[1], MPI_STATUS_IGNORE)), "the send did not fail");
    }
    free(in);
    free(out);
    MPI_Comm survivors = WORLD;
    shrink(&survivors);
    return finish(survivors, "interrupted");
}
