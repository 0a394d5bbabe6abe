// ranks: 2 5
// launch: | -genv TUTTI_COLL bcast=binomial
// Collectives survive freed objects, callbacks that call MPI, persistent starts in different orders and a rank that
// is both of its neighbours. Wrong lengths and aliased buffers are errors, and hang nobody.
#include "check.h"

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes, one = 1, same = 0;
    MPI_Type_size(*type, &bytes);
    MPI_Allreduce(&one, &same, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++) ((int *)inout)[i] += same * ((int *)in)[i];
}

static void freed_while_in_use(void) {
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request request;
    int in[2] = {1, rank}, out[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &op);
    OK(MPI_Allreduce_init(in, out, 1, pair, op, comm, MPI_INFO_NULL, &request));
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    for (in[0] = 1; in[0] < 4; in[0]++) {
        OK(MPI_Start(&request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(out[0] == in[0] * size && out[1] == size * (size - 1) / 2, "sums %d and %d", out[0], out[1]);
    }
    MPI_Request_free(&request);
}

static void started_in_different_orders(void) {
    MPI_Request requests[2];
    int data[2];
    for (int k = 0; k < 2; k++) OK(MPI_Bcast_init(data + k, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, requests + k));
    for (int round = 0; round < 4; round++) {
        for (int k = 0; k < 2; k++) data[k] = rank ? -1 : 10 * round + k;
        for (int k = 0; k < 2; k++) OK(MPI_Start(requests + (k + rank) % 2));
        OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
        CHECK(data[0] == 10 * round && data[1] == 10 * round + 1, "round %d gave %d, %d", round, data[0], data[1]);
    }
    for (int k = 0; k < 2; k++) MPI_Request_free(requests + k);
}

static void blocking_beside_nonblocking(void) {
    MPI_Request request;
    int ranks = 1;
    if (rank) OK(MPI_Barrier(WORLD));
    OK(MPI_Iallreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, WORLD, &request));
    if (!rank) OK(MPI_Barrier(WORLD));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(ranks == size, "counted %d ranks", ranks);
}

static void neighbours(void) {
    MPI_Comm grid;
    int dims[3] = {size, 1, 1}, periods[3] = {1, 1, 0}, in[6], out[6] = {0};
    int below = (rank + size - 1) % size, above = (rank + 1) % size;
    for (int i = 0; i < 6; i++) in[i] = 10 * (rank + 1) + i;
    MPI_Cart_create(WORLD, 3, dims, periods, 0, &grid);
    OK(MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, grid));
    int swapped[6] = {10 * (below + 1) + 1, 10 * (above + 1), in[3], in[2], 0, 0};
    CHECK(!memcmp(out, swapped, sizeof out), "alltoall gave %d %d %d %d", out[0], out[1], out[2], out[3]);
    OK(MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, grid));
    int gathered[6] = {10 * (below + 1), 10 * (above + 1), in[0], in[0], 0, 0};
    CHECK(!memcmp(out, gathered, sizeof out), "allgather gave %d %d %d %d", out[0], out[1], out[2], out[3]);
    MPI_Comm_free(&grid);
}

/* Only two ranks have more edges between them than the slots take. The rest must stay in step with them. */
static void many_parallel_edges(void) {
    enum { EDGES = 7 };
    MPI_Comm graph;
    int degree = rank < 2 ? EDGES : 0, ends[EDGES], weights[EDGES] = {0}, in[EDGES], out[EDGES];
    for (int i = 0; i < EDGES; i++) ends[i] = !rank;
    OK(MPI_Dist_graph_create_adjacent(WORLD, degree, ends, weights, degree, ends, weights, MPI_INFO_NULL, 0, &graph));
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < EDGES; i++) in[i] = round + 1000 * i + rank;
        OK(MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, graph));
        for (int i = 0; i < degree; i++) CHECK(out[i] == in[i] - rank + !rank, "edge %d gave %d", i, out[i]);
    }
    OK(MPI_Bcast(in, 1, MPI_INT, 0, graph));
    MPI_Comm_free(&graph);
}

static void wrong_lengths(void) {
    int data[4] = {0};
    MPI_Request request;
    for (int sent = 1; sent <= 3; sent += 2) {
        OK(MPI_Ibcast(data, rank ? 2 : sent, MPI_INT, 0, WORLD, &request));
        int class = class_of(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(class == (rank && !(IS_OPEN_MPI && sent < 2) ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "%d sent for 2: class %d", sent, class);
    }
    OK(MPI_Iallreduce(MPI_IN_PLACE, data, rank ? 2 : 3, MPI_INT, MPI_SUM, WORLD, &request));
    CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE, "allreduce of unequal lengths");
}

#define FAILS(class, call) CHECK(class_of(call) == (class), "no %s from %s", #class, #call)

static void bad_arguments(void) {
    int a[64] = {0}, b[64], negative[64] = {-1};
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(a, a, 1 + IS_OPEN_MPI, MPI_INT, MPI_SUM, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    if (!IS_OPEN_MPI) FAILS(MPI_ERR_BUFFER, MPI_Allgather(a + rank, 1, MPI_INT, a, 1, MPI_INT, WORLD));
    FAILS(MPI_ERR_OP, MPI_Allreduce(a, b, 1, MPI_INT, MPI_REPLACE, WORLD));
    FAILS(MPI_ERR_ROOT, MPI_Gather(a, 1, MPI_INT, b, 1, MPI_INT, MPI_ROOT, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Allgatherv(a, 0, MPI_INT, b, negative, a, MPI_INT, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Allgatherv(a, 0, MPI_INT, b, NULL, a, MPI_INT, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Ibarrier(WORLD, NULL));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Neighbor_allgather(a, 1, MPI_INT, b, 1, MPI_INT, WORLD));
}

int main(void) {
    start();
    blocking_beside_nonblocking();
    freed_while_in_use();
    started_in_different_orders();
    neighbours();
    many_parallel_edges();
    wrong_lengths();
    bad_arguments();
    return finish(WORLD, "coll_traps");
}
