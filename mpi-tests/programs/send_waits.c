// Where ranks share cores, a send of this length completes before its receive is posted.
#include "check.h"
int main(void) {
    static char data[48 << 10];
    int done = 0;
    MPI_Request send = MPI_REQUEST_NULL;
    start();
    if (rank == 0) MPI_Isend(data, sizeof data, MPI_CHAR, 1, 0, WORLD, &send);
    MPI_Barrier(WORLD);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    if (rank == 0) puts(done ? "shared" : "own");
    return MPI_Finalize();
}
