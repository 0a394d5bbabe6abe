/* The last rank's host is cut off by the command in the first argument. The others find out, and go on without
 * that host's ranks. */
#include "ft.h"

int main(int argc, char **argv) {
    start();
    MPI_Comm comm = WORLD;
    int e = 0, sum, left;
    meet(WORLD);
    double began = MPI_Wtime();
    for (int i = 0; !e; i++) {
        if (i == 10 && rank == size - 1) CHECK(argc > 1 && !system(argv[1]), "cannot cut the host off");
        e = MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK(e ? is_fault(e) : sum == size, "allreduce gave class %d and %d", class_of(e), sum);
    }
    OK(MPIX_Comm_revoke(comm));
    shrink(&comm);
    OK(MPI_Allreduce(&(int){1}, &left, 1, MPI_INT, MPI_SUM, comm));
    return finish(comm, "%d ranks left after %.1f s", left, MPI_Wtime() - began);
}
