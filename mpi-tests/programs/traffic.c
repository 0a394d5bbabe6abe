/* Known traffic for the profile: ten times, each rank sends 800 bytes to the next and all sum 2 ints. Each rank
 * sends its first neighbour across a square grid 4000 bytes once. The last rank works longer than the others. */
#include "check.h"

int main(void) {
    start();
    static double out[500], in[500];
    int side = 1, sums[2] = {0};
    while (side * side < size) side++;
    for (int i = 0; i < 10; i++) {
        MPI_Request request;
        MPI_Isend(out, 100, MPI_DOUBLE, (rank + 1) % size, 0, WORLD, &request);
        MPI_Recv(in, 500, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        usleep(rank == size - 1 ? 20000 : 1000);
        MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, WORLD);
    }
    MPI_Sendrecv(out, 500, MPI_DOUBLE, (rank + side) % size, 1, in, 500, MPI_DOUBLE, MPI_ANY_SOURCE, 1, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Bcast(out, 300, MPI_DOUBLE, 1 % size, WORLD);
    CHECK(!chdir("/"), "cannot change directory");
    return MPI_Finalize();
}
