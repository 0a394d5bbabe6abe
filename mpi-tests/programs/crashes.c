// Rank 1 crashes in the way that the argument names.
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ON(name) if (!strcmp(way, name))
static const char *way;

static void own_handler(int number) { _exit(number + 30); }

static void update_halo(volatile int *cell) {
    ON("abort") abort();
    ON("raise") raise(SIGBUS);
    ON("heap") {
        void *volatile block = malloc(5000), *volatile guard = malloc(5000);
        free(block), free(block), free(guard);
    }
    ON("lost-stack") {
        void **frame = __builtin_frame_address(0);
        frame[0] = frame[1] = (void *)8;
        abort();
    }
    ON("child") {
        if (fork() == 0) *cell = 1;
        wait(0);
        _exit(7);
    }
    *cell = 1;
}

int main(int argc, char **argv) {
    int rank;
    way = argv[1];
    ON("handled-before") signal(SIGSEGV, own_handler);
    MPI_Init(&argc, &argv);
    ON("handled-after") signal(SIGSEGV, own_handler);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) update_halo(0);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
