// Two ranks make the mistake with a buffer that the argument names. Without --check, each works by luck.
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define ON(name) if (!strcmp(argv[1], name))
enum { LONG = 100000 };
static int out[LONG], in[LONG];

int main(int argc, char **argv) {
    int rank;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    int other = 1 - rank;
    ON("send-first") {
        MPI_Send(out, 1, MPI_INT, other, 3, WORLD);
        MPI_Recv(in, 1, MPI_INT, other, 3, WORLD, MPI_STATUS_IGNORE);
    }
    ON("empty-first") {
        MPI_Send(out, 0, MPI_INT, other, 3, WORLD);
        MPI_Recv(in, 0, MPI_INT, other, 3, WORLD, MPI_STATUS_IGNORE);
    }
    ON("wait-first") {
        MPI_Isend(out, 1, MPI_INT, other, 3, WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        MPI_Recv(in, 1, MPI_INT, other, 3, WORLD, MPI_STATUS_IGNORE);
    }
    ON("changed") {
        MPI_Isend(out, LONG, MPI_INT, other, 3, WORLD, requests);
        out[LONG - 1]++;
        MPI_Recv(in, LONG, MPI_INT, other, 3, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    ON("changed-persistent") {
        MPI_Send_init(out, 1, MPI_INT, other, 3, WORLD, requests);
        MPI_Recv_init(in, 1, MPI_INT, other, 3, WORLD, requests + 1);
        MPI_Startall(2, requests);
        out[0]++;
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    ON("overlap") {
        for (int i = 0; i < 2; i++) MPI_Irecv(in + 9 * i, 10, MPI_INT, other, i, WORLD, requests + i);
        for (int i = 0; i < 2; i++) MPI_Send(out, 10, MPI_INT, other, i, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    ON("overlap-blocking") {
        MPI_Irecv(in + 9, 10, MPI_INT, other, 0, WORLD, requests);
        MPI_Send(out, 10, MPI_INT, other, 0, WORLD);
        MPI_Isend(out, 10, MPI_INT, other, 1, WORLD, requests + 1);
        MPI_Recv(in, 10, MPI_INT, other, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    ON("aliased") MPI_Sendrecv(in, 10, MPI_INT, other, 0, in + 9, 10, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
