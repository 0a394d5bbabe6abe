/* Times MPIX_Comm_agree and a one-int allreduce, with nobody dead.
 *
 * Prints "NAME MICROSECONDS" for each: the median of batches that alternate, so
 * that both meet the same machine. A wrong result aborts the job. */
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 15, CALLS = 1000 };
static int rank, size;

static int agree(int flag) { return MPIX_Comm_agree(MPI_COMM_WORLD, &flag), flag; }
static int allreduce(int flag) {
    return MPI_Allreduce(MPI_IN_PLACE, &flag, 1, MPI_INT, MPI_BAND, MPI_COMM_WORLD), flag;
}

static double micros_per_call(int (*call)(int)) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < CALLS; i++)
        if (call(rank == i % size ? i : ~0) != i) MPI_Abort(MPI_COMM_WORLD, 1);
    return (MPI_Wtime() - start) / CALLS * 1e6;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_median(const char *name, double micros[BATCHES]) {
    qsort(micros, BATCHES, sizeof *micros, ascending);
    if (rank == 0) printf("%s %.4f\n", name, micros[BATCHES / 2]);
}

int main(void) {
    double agrees[BATCHES], allreduces[BATCHES];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < BATCHES; i++) agrees[i] = micros_per_call(agree), allreduces[i] = micros_per_call(allreduce);
    print_median("agree", agrees);
    print_median("allreduce", allreduces);
    return MPI_Finalize();
}
