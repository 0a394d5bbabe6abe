/* Times the hop of one cache line between the cores of ranks 0 and 1. */
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NO_HOP 1e-3 /* stands for a hop that was not timed */
static int rank;
static atomic_long *line; /* shared by ranks 0 and 1; NULL when ranks share cores */

static void share_line(void) {
    if (rank == 0) unlink("probe.line");
    MPI_Barrier(WORLD);
    int fd = open("probe.line", O_CREAT | O_RDWR, 0600);
    line = fd < 0 || ftruncate(fd, 4096) ? MAP_FAILED : mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (line == MAP_FAILED) {
        perror("probe.line");
        MPI_Abort(WORLD, 1);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) unlink("probe.line");
}

/* The hardware's floor for any message, without MPI. */
static double hop(void) {
    enum { TRIES = 5, TRIPS = 400 };
    static long turns;
    if (!line || rank > 1) return NO_HOP;
    int pending;
    while (*line != turns + rank) MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &pending, MPI_STATUS_IGNORE);
    double best = 1e9;
    for (int try = 0; try < TRIES; try++) {
        double start = MPI_Wtime();
        for (int i = 0; i < TRIPS; i++, turns += 2) {
            while (atomic_load_explicit(line, memory_order_acquire) != turns + rank) {}
            atomic_store_explicit(line, turns + rank + 1, memory_order_release);
        }
        double micros = (MPI_Wtime() - start) / TRIPS / 2 * 1e6;
        if (micros < best) best = micros;
    }
    return best;
}
