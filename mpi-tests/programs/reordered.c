/* A grid of 4 x 4 on several hosts, as each kind of topology. Prints how many edges cross between hosts, without and with
 * reordering, and how many packets MPI_Win_lock_all sends. */
#include "../cases/check.h"
#include "../cases/counters.h"

enum { SIDE = 4, RANKS = SIDE * SIDE };

static int neighbours_of(int node, int *found) {
    int count = 0;
    for (int other = 0; other < RANKS; other++)
        if (abs(other / SIDE - node / SIDE) + abs(other % SIDE - node % SIDE) == 1) found[count++] = other;
    return count;
}

static MPI_Comm make(int kind, int reorder) {
    int ends[RANKS], edges[4 * RANKS], own[4], degree = neighbours_of(rank, own), mapped, node;
    int lengths[] = {SIDE, SIDE}, periods[] = {0, 0};
    MPI_Comm made;
    for (int it = 0, end = 0; it < RANKS; it++) ends[it] = end += neighbours_of(it, edges + end);
    int *none = MPI_UNWEIGHTED;
    OK(kind == 0   ? MPI_Cart_create(WORLD, 2, lengths, periods, reorder, &made)
       : kind == 1 ? MPI_Graph_create(WORLD, RANKS, ends, edges, reorder, &made)
       : kind == 2 ? MPI_Dist_graph_create_adjacent(WORLD, degree, own, none, degree, own, none, MPI_INFO_NULL, reorder, &made)
                   : MPI_Dist_graph_create(WORLD, 1, &rank, &degree, own, none, MPI_INFO_NULL, reorder, &made));
    MPI_Comm_rank(made, &node);
    OK(kind ? MPI_Graph_map(WORLD, RANKS, ends, edges, &mapped) : MPI_Cart_map(WORLD, 2, lengths, periods, &mapped));
    CHECK(reorder ? kind > 1 || node == mapped : node == rank, "kind %d: node %d, mapped to %d", kind, node, mapped);
    return made;
}

static int crossing(MPI_Comm comm, int host) {
    int own[2] = {0, host}, theirs[4][2], expected[4], crossed = 0, sum = 0;
    MPI_Comm_rank(comm, &own[0]);
    memset(theirs, -1, sizeof theirs);
    OK(MPI_Neighbor_allgather(own, 2, MPI_INT, theirs, 2, MPI_INT, comm));
    for (int i = 0; i < 4; i++)
        if (theirs[i][0] >= 0) crossed += theirs[i][1] != host, sum += 1 << theirs[i][0];
    for (int i = neighbours_of(own[0], expected); i--;) sum -= 1 << expected[i];
    CHECK(!sum, "node %d has other neighbours", own[0]);
    OK(MPI_Allreduce(MPI_IN_PLACE, &crossed, 1, MPI_INT, MPI_SUM, comm));
    MPI_Comm_free(&comm);
    return crossed / 2;
}

int main(void) {
    MPI_Comm here;
    MPI_Win window;
    start();
    int host = rank;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &here);
    MPI_Bcast(&host, 1, MPI_INT, 0, here);
    for (int kind = 0; kind < 4; kind++) {
        int before = crossing(make(kind, 0), host), after = crossing(make(kind, 1), host);
        if (!rank) printf("edges %d %d\n", before, after);
    }
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &window);
    if (!rank) {
        unsigned long long before = variable("packets_sent");
        OK(MPI_Win_lock_all(0, window));
        printf("packets %llu\n", variable("packets_sent") - before);
        OK(MPI_Win_unlock_all(window));
    }
    MPI_Win_free(&window);
    return finish(WORLD, "reordered");
}
