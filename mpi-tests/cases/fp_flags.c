// ranks: 2 3
// Only a reduction of the user's numbers may raise a floating-point flag, so a program may trap them all.
#include "check.h"
#include <fenv.h>

enum { DEPTH = 8, LONGEST = 1 << 20 };

static void expect_none(const char *what, int bytes) {
    int raised = fetestexcept(FE_ALL_EXCEPT);
    CHECK(!raised, "flags %#x after %s of %d bytes", raised, what, bytes);
    feclearexcept(FE_ALL_EXCEPT);
}

int main(void) {
    feclearexcept(FE_ALL_EXCEPT);
    start();
    expect_none("the start", 0);
    char *out = calloc(DEPTH, LONGEST), *in = calloc(DEPTH, LONGEST);
    for (int i = 0; i < 300; i++) MPI_Barrier(WORLD);
    for (int bytes = 1024; bytes <= LONGEST; bytes *= 2)
        for (int round = 0; round < 3; round++) {
            MPI_Request requests[2 * DEPTH];
            MPI_Status statuses[2 * DEPTH];
            for (int i = 0; i < DEPTH; i++)
                MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, (rank + size - 1) % size, i, WORLD, &requests[i]);
            for (int i = 0; i < DEPTH; i++)
                MPI_Isend(out + i * bytes, bytes, MPI_BYTE, (rank + 1) % size, i, WORLD, &requests[DEPTH + i]);
            OK(MPI_Waitall(2 * DEPTH, requests, statuses));
            expect_none("messages", bytes);
            OK(MPI_Bcast(out, bytes, MPI_BYTE, round % size, WORLD));
            OK(MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD));
            OK(MPI_Allreduce(out, in, bytes / 4, MPI_INT, MPI_SUM, WORLD));
            expect_none("collectives", bytes);
        }
    volatile double before = MPI_Wtime(), tick = MPI_Wtick();
    expect_none("the clock", 0);
    usleep(20000);
    double slept = MPI_Wtime() - before;
    CHECK(slept >= 0.02 && tick > 0 && tick < 0.02, "slept for %g s, with ticks of %g s", slept, tick);
    return finish(WORLD, "fp_flags");
}
