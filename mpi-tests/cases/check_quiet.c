// ranks: 1 4
// launch: --check
// Correct programs in which the two sides look different raise no alarm.
#include "check.h"

enum { LONG = 100000 };
static int ints[LONG];
static double doubles[64];

static void same_signature_in_other_words(int next, int previous) {
    MPI_Datatype strided, pair;
    MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &pair);
    MPI_Type_commit(&strided), MPI_Type_commit(&pair);
    struct {
        int sent_count, received_count;
        MPI_Datatype sent, received;
    } ways[] = {{1, 9, strided, MPI_INT},  {3, 1, MPI_INT, strided},     {2, 4, MPI_2INT, MPI_INT}, {1, 1, MPI_DOUBLE, pair},
                {2, 2, pair, MPI_DOUBLE_INT}, {1, 64, pair, MPI_PACKED}, {8, 1, MPI_BYTE, MPI_DOUBLE}, {0, 1, MPI_INT, MPI_DOUBLE}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        OK(MPI_Sendrecv(ints, ways[i].sent_count, ways[i].sent, next, 0, doubles, ways[i].received_count,
                        ways[i].received, previous, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Bcast(ints, rank ? 4 : 1, rank ? MPI_INT : strided, 0, WORLD));
    OK(MPI_Gather(rank ? ints : MPI_IN_PLACE, rank ? 1 : 7, rank ? strided : MPI_FLOAT, ints, 4, MPI_INT, 0, WORLD));
    MPI_Type_free(&strided), MPI_Type_free(&pair);
}

/* One tag carries several types, which are received out of order, and one send is cancelled. */
static void one_tag_for_all(int next, int previous) {
    MPI_Request requests[3];
    MPI_Message first, second;
    MPI_Status status;
    int cancelled;
    OK(MPI_Issend(ints, LONG, MPI_FLOAT, next, 1, WORLD, &requests[0]));
    OK(MPI_Cancel(&requests[0]));
    OK(MPI_Wait(&requests[0], &status));
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled, "the send was not cancelled");
    OK(MPI_Barrier(WORLD));
    OK(MPI_Isend(&ints[0], 2, MPI_INT, next, 1, WORLD, &requests[1]));
    OK(MPI_Isend(&doubles[0], 1, MPI_DOUBLE, next, 1, WORLD, &requests[2]));
    OK(MPI_Mprobe(previous, 1, WORLD, &first, &status));
    OK(MPI_Mprobe(previous, 1, WORLD, &second, &status));
    OK(MPI_Mrecv(&doubles[1], 1, MPI_DOUBLE, &second, &status));
    OK(MPI_Mrecv(&ints[2], 2, MPI_INT, &first, &status));
    OK(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE));
}

/* Buffers interleave, touch, or are used again as soon as the program may. */
static void buffers_close_together(int next, int previous) {
    MPI_Datatype strided;
    MPI_Request requests[4];
    MPI_Type_vector(4, 1, 3, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    OK(MPI_Sendrecv(ints, 1, strided, next, 2, ints + 1, 1, strided, previous, 2, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Sendrecv(ints, 4, MPI_INT, next, 2, ints + 4, 4, MPI_INT, previous, 2, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Sendrecv(ints, 4, MPI_INT, MPI_PROC_NULL, 2, ints, 4, MPI_INT, MPI_PROC_NULL, 2, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Sendrecv(ints, 0, MPI_INT, next, 2, ints, 0, MPI_INT, previous, 2, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Sendrecv_replace(ints, LONG, MPI_INT, next, 2, previous, 2, WORLD, MPI_STATUS_IGNORE));
    for (int i = 0; i < 2; i++) {
        OK(MPI_Recv_init(ints + i, 1, strided, previous, 2, WORLD, &requests[i]));
        OK(MPI_Send_init(ints + 2, 1, strided, next, 2, WORLD, &requests[2 + i]));
    }
    for (int round = 0; round < 3; round++) {
        ints[2] = rank + round;
        OK(MPI_Startall(4, requests));
        OK(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
    }
    for (int i = 0; i < 4; i++) OK(MPI_Request_free(&requests[i]));
    MPI_Type_free(&strided);

    OK(MPI_Irecv(ints, 1, MPI_INT, previous, 3, WORLD, &requests[0]));
    OK(MPI_Cancel(&requests[0]));
    OK(MPI_Request_free(&requests[0]));
    OK(MPI_Isend(ints + 1, 1, MPI_INT, next, 4, WORLD, &requests[0]));
    OK(MPI_Recv(ints, 1, MPI_INT, previous, 4, WORLD, MPI_STATUS_IGNORE));
    for (int done = 0; !done;) OK(MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE));
    ints[1]++;
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
}

static void nonblocking_in_different_orders(void) {
    MPI_Comm comms[2];
    MPI_Request requests[2];
    for (int k = 0; k < 2; k++) OK(MPI_Comm_dup(WORLD, &comms[k]));
    for (int turn = 0, k = rank % 2; turn < 2; turn++, k = !k)
        OK(k ? MPI_Ibarrier(comms[k], &requests[k]) : MPI_Ibcast(ints, 1, MPI_INT, 0, comms[k], &requests[k]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int k = 0; k < 2; k++) OK(MPI_Comm_free(&comms[k]));
}

static void between_groups(void) {
    MPI_Comm half, inter;
    int side = rank > 0, root = !side ? size - 2 : rank == size - 1 ? MPI_ROOT : MPI_PROC_NULL;
    OK(MPI_Comm_split(WORLD, side, 0, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !side, 0, &inter));
    OK(MPI_Reduce(ints, ints + 8, 2, MPI_INT, MPI_SUM, root, inter));
    OK(MPI_Allgather(ints, 1 + side, side ? MPI_INT : MPI_DOUBLE, doubles, 2 - side, side ? MPI_DOUBLE : MPI_INT, inter));
    OK(MPI_Reduce_scatter_block(ints, ints + 8, side ? 1 : size - 1, MPI_INT, MPI_SUM, inter));
    MPI_Comm_free(&inter), MPI_Comm_free(&half);
}

int main(void) {
    start();
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    same_signature_in_other_words(next, previous);
    one_tag_for_all(next, previous);
    buffers_close_together(next, previous);
    nonblocking_in_different_orders();
    if (size > 1) between_groups();
    return finish(WORLD, "check_quiet");
}
