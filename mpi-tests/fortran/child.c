// Tells its parents how many arguments it has.
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Comm parent;
    int arguments = argc - 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    MPI_Bcast(&arguments, 1, MPI_INT, MPI_ROOT, parent);
    MPI_Comm_disconnect(&parent);
    return MPI_Finalize();
}
