// ranks: 2
// Quality, not conformance: a rank blocked for half a second in MPI_Recv, then in MPI_Barrier, uses under 10%
// of a core.
#include "check.h"
#include <time.h>

static double seconds(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(void) {
    int token = 0;
    double share[2];
    start();
    for (int k = 0; k < 2; k++) {
        OK(MPI_Barrier(WORLD));
        double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
        if (rank == 1) {
            nanosleep(&(struct timespec){0, 500000000}, NULL);
            token = 77;
        }
        if (k == 1)
            OK(MPI_Barrier(WORLD));
        else if (rank == 1)
            OK(MPI_Send(&token, 1, MPI_INT, 0, 0, WORLD));
        else if (rank == 0)
            OK(MPI_Recv(&token, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
        share[k] = (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds(CLOCK_MONOTONIC) - wall);
        if (rank == 0) CHECK(share[k] < 0.10 && token == 77, "share %.2f, token %d", share[k], token);
    }
    return finish(WORLD, "idle_wait_cpu: %.0f%% in recv, %.0f%% in barrier", 100 * share[0], 100 * share[1]);
}
