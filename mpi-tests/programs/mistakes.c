/* Makes the mistake that its argument names, on 3 ranks, and then prints "went on". */
#include "check.h"

static int ints[64], more[64];
static double doubles[64];

static MPI_Datatype record(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

static MPI_Comm halves(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank == 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 2 ? 0 : 2, 0, &inter);
    return inter;
}

/* Rank 0 sends to rank 2. `early` posts the receive first. */
static void message(int count, MPI_Datatype sent, MPI_Datatype received, int early) {
    void *data = calloc(count, 16);
    MPI_Request request;
    if (rank == 2 && early) MPI_Irecv(data, count, received, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Send(data, count, sent, 2, 7, WORLD);
    if (rank == 2 && !early) {
        MPI_Message probed;
        MPI_Mprobe(0, 7, WORLD, &probed, MPI_STATUS_IGNORE);
        MPI_Imrecv(data, count, received, &probed, &request);
    }
    if (rank == 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void leave_things(void) {
    MPI_Comm comm;
    MPI_Request request;
    if (rank == 1) {
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_set_name(comm, "my\033[2Jgrid");
        record(MPI_INT, MPI_INT), record(MPI_INT, MPI_FLOAT);
        MPI_Irecv(ints, 1, MPI_INT, 0, 9, WORLD, &request);
    }
    for (int i = 0; rank == 0 && i < 2; i++) MPI_Send(ints, 3, MPI_INT, 2, 5, WORLD);
}

int main(int argc, char **argv) {
    start();
    int odd = rank == 2;
    MPI_Request request;
    MPI_Comm comm;
#define ON(name) if (argc > 1 && !strcmp(argv[1], name))
    ON("call") odd ? MPI_Barrier(WORLD) : MPI_Bcast(ints, 1, MPI_INT, 0, WORLD);
    ON("dup") odd ? MPI_Comm_dup(WORLD, &comm) : MPI_Barrier(WORLD);
    ON("finalize") odd ? MPI_Finalize() : MPI_Barrier(WORLD);
    ON("root") MPI_Bcast(ints, 1, MPI_INT, odd, WORLD);
    ON("op") MPI_Allreduce(ints, more, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, WORLD);
    ON("type") MPI_Allreduce(ints, more, 1, odd ? MPI_FLOAT : MPI_INT, MPI_SUM, WORLD);
    ON("count") MPI_Gather(ints, 2 - odd, MPI_INT, more, 2, MPI_INT, 0, WORLD);
    ON("counts") MPI_Alltoallv(ints, (int[]){1, 1 + odd, 1}, (int[]){0, 4, 8}, MPI_INT, more, (int[]){1, 1, 1},
                               (int[]){0, 4, 8}, MPI_INT, WORLD);
    ON("blocks") MPI_Reduce_scatter(ints, more, (int[]){1 + odd, 2 - odd, 1}, MPI_INT, MPI_SUM, WORLD);
    ON("inter") MPI_Bcast(ints, 1, MPI_INT, (int[]){MPI_ROOT, MPI_PROC_NULL, 1}[rank], halves());
    ON("nonblocking") {
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_name(comm, "solver");
        MPI_Ireduce(ints, more, 1, MPI_INT, odd ? MPI_MIN : MPI_SUM, 0, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    ON("short") message(2, MPI_INT, MPI_FLOAT, 1);
    ON("probed") message(2, MPI_INT, MPI_FLOAT, 0);
    ON("long") message(100000, MPI_DOUBLE, MPI_LONG, 1);
    ON("long-probed") message(100000, MPI_DOUBLE, MPI_LONG, 0);
    ON("struct") message(1, record(MPI_INT, MPI_DOUBLE), record(MPI_DOUBLE, MPI_INT), 1);
    ON("plain") odd ? MPI_Recv(doubles, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE)
                    : rank == 1 && MPI_Send(ints, 2, MPI_INT, 2, 0, WORLD);
    ON("leftovers") leave_things();
    if (odd) puts("went on"), fflush(stdout);
    return MPI_Finalize();
}
