/* Prints how a commutative reduction is bracketed, as the depth of each rank's operand in its expression. */
#include <mpi.h>
#include <stdio.h>

enum { MOST_RANKS = 64 };

static void deepen(void *in, void *inout, int *count, MPI_Datatype *type) {
    int *left = in, *right = inout;
    (void)type;
    for (int i = 0; i < *count * MOST_RANKS; i++) right[i] = left[i] + right[i] ? left[i] + right[i] + 1 : 0;
}

int main(void) {
    int rank, size, depths[MOST_RANKS] = {0};
    MPI_Datatype all;
    MPI_Op op;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_contiguous(MOST_RANKS, MPI_INT, &all), MPI_Type_commit(&all);
    MPI_Op_create(deepen, 1, &op);
    depths[rank] = 1;
    MPI_Allreduce(MPI_IN_PLACE, depths, 1, all, op, MPI_COMM_WORLD);
    for (int other = 0; other < size && !rank; other++) printf("%d", depths[other] - 1);
    return MPI_Finalize();
}
