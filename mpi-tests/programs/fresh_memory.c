// A correct program in which another rank fills memory that was never written.
#include <mpi.h>
#include <stdlib.h>

enum { COUNT = 1 << 18 };

static void use(int *data) {
    for (int i = 0; i < COUNT; i += 1024)
        if (data[i]) abort();
    free(data);
}

int main(void) {
    int rank;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 8; round++) {
        int *data = rank ? malloc(COUNT * sizeof *data) : calloc(COUNT, sizeof *data);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) MPI_Send(data, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        use(data);
    }
    MPI_Win window;
    int *data = rank ? malloc(COUNT * sizeof *data) : calloc(COUNT, sizeof *data);
    MPI_Win_create(data, COUNT * sizeof *data, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) MPI_Put(data, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    use(data);
    return MPI_Finalize();
}
