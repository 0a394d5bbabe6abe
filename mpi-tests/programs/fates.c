/* fates FATE [CODE]: rank 1 meets a fate while the others wait for it. Every rank prints its pid first. */
#include "check.h"

int main(int argc, char **argv) {
    const char *fate = argv[1];
    int code = arg(argc, argv, 2, 0);
    if (!strcmp(fate, "early") && atoi(getenv("PMI_RANK")) == 1) return code;
    start();
    // A test acts on a lingering job as soon as it has the pids, and must not find a rank in the barrier.
    int lingers = !strcmp(fate, "linger");
    if (lingers) MPI_Barrier(WORLD);
    printf("pid %d %d\n", rank, getpid());
    fflush(stdout);
    if (!lingers) MPI_Barrier(WORLD);
    if (rank == 1) {
        if (!strcmp(fate, "abort")) MPI_Abort(WORLD, code);
        if (!strcmp(fate, "signal")) raise(code);
        if (!strcmp(fate, "exit")) return code;
        if (!strcmp(fate, "child")) CHECK(system(argv[2]) == 0, "%s failed", argv[2]);
        while (lingers) pause();
        for (int other = 0; other < size; other++)
            if (other != 1) MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
    } else if (MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        printf("rank %d noticed\n", rank);
    }
    MPI_Finalize();
    return rank == 1 && !strcmp(fate, "late") ? code : bad;
}
