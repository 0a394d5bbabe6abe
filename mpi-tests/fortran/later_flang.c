// Calls mpi_f08's MPI_Bcast as flang does, with the descriptor's version that the argument gives.
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>

struct descriptor {
    void *base;
    size_t element_bytes;
    int version;
    unsigned char rank, type, attributes[2];
    ptrdiff_t lower_bound, length, stride_bytes;
};

void mpi_bcast_f08ts_(struct descriptor *buffer, int *count, int *datatype, int *root, int *comm, int *ierror);

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int items[2] = {0}, count = 2, root = 0;
    int datatype = MPI_Type_toint(MPI_INT), comm = MPI_Comm_toint(MPI_COMM_WORLD);
    struct descriptor buffer = {items, sizeof(int), atoi(argv[1]), 1, 9, {0}, 1, count, sizeof(int)};
    mpi_bcast_f08ts_(&buffer, &count, &datatype, &root, &comm, NULL);
    return MPI_Finalize();
}
