// ranks: 1 6 7
// abis: standard mpich
// Grids, graphs and splits by locality have the members and neighbours that the standard defines.
#include "check.h"
#include <sched.h>

static void grid(void) {
    int dims[2] = {0, 0}, periods[2] = {1, 0}, at[2], before, after, n, kind;
    int nodes = size == 7 ? 6 : size;
    MPI_Comm c, copy, column;
    OK(MPI_Dims_create(nodes, 2, dims));
    OK(MPI_Cart_create(WORLD, 2, dims, periods, 1, &c));
    CHECK((c == MPI_COMM_NULL) == (rank >= nodes), "rank %d of a grid of %d", rank, nodes);
    if (c == MPI_COMM_NULL) return;
    OK(MPI_Comm_dup(c, &copy));
    OK(MPI_Comm_free(&c));
    OK(MPI_Topo_test(copy, &kind));
    OK(MPI_Cart_coords(copy, rank, 2, at));
    CHECK(kind == MPI_CART && at[0] == rank / dims[1] && at[1] == rank % dims[1], "coordinates");
    OK(MPI_Cart_shift(copy, 0, 1, &before, &after));
    CHECK(before == (rank + nodes - dims[1]) % nodes && after == (rank + dims[1]) % nodes, "periodic shift");
    OK(MPI_Cart_shift(copy, 1, dims[1], &before, &after));
    CHECK(before == MPI_PROC_NULL && after == MPI_PROC_NULL, "shift off the edge");
    CHECK(class_of(MPI_Cart_rank(copy, (int[]){0, -1}, &n)) == MPI_ERR_ARG, "coordinate off the edge");
    CHECK(class_of(MPI_Graphdims_get(copy, &n, &n)) == MPI_ERR_TOPOLOGY, "a grid is no graph");
    OK(MPI_Cart_sub(copy, (int[]){1, 0}, &column));
    OK(MPI_Allreduce(&rank, &n, 1, MPI_INT, MPI_SUM, column));
    CHECK(n == dims[0] * at[1] + dims[1] * dims[0] * (dims[0] - 1) / 2, "sum over the column is %d", n);
    OK(MPI_Comm_free(&column));
    OK(MPI_Comm_free(&copy));
}

/* Each rank names the two parallel edges that leave its successor. */
static void distributed_graph(void) {
    int from = (rank + 1) % size, to = (rank + 2) % size, in, out, weighted, ranks[2][2], weights[2][2];
    MPI_Comm c;
    OK(MPI_Dist_graph_create(WORLD, 1, &from, (int[]){2}, (int[]){to, to}, (int[]){from, 100}, MPI_INFO_NULL, 0, &c));
    OK(MPI_Dist_graph_neighbors_count(c, &in, &out, &weighted));
    CHECK(in == 2 && out == 2 && weighted, "degrees %d and %d", in, out);
    OK(MPI_Dist_graph_neighbors(c, 2, ranks[0], weights[0], 2, ranks[1], weights[1]));
    int previous = (rank + size - 1) % size;
    CHECK(ranks[0][1] == previous && weights[0][0] == previous && weights[0][1] == 100, "incoming edges");
    CHECK(ranks[1][1] == from && weights[1][0] == rank && weights[1][1] == 100, "outgoing edges");
    OK(MPI_Comm_free(&c));
}

/* The size of this rank's part, or 0 if it gets none. */
static int part_size(int type, const char *key, const char *value) {
    MPI_Info info;
    MPI_Comm c;
    int n = 0;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    OK(MPI_Comm_split_type(WORLD, type, 0, info, &c));
    OK(MPI_Info_free(&info));
    if (c == MPI_COMM_NULL) return 0;
    OK(MPI_Allreduce((int[]){1}, &n, 1, MPI_INT, MPI_SUM, c));
    OK(MPI_Comm_free(&c));
    return n;
}

/* Binds each rank to one of its processors, and compares the splits with what the kernel says. */
static void hardware(void) {
    struct {
        char host[64];
        int cpu;
    } mine = {0}, all[8];
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    for (int skip = rank % CPU_COUNT(&set); !CPU_ISSET(mine.cpu, &set) || skip-- > 0;) mine.cpu++;
    CPU_ZERO(&set);
    CPU_SET(mine.cpu, &set);
    CHECK(sched_setaffinity(0, sizeof set, &set) == 0, "cannot bind to %d", mine.cpu);
    gethostname(mine.host, sizeof mine.host - 1);
    OK(MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, WORLD));
    int on_host = 0, on_cpu = 0;
    for (int r = 0; r < size; r++) {
        on_host += !strcmp(all[r].host, mine.host);
        on_cpu += !memcmp(&all[r], &mine, sizeof mine);
    }
    const char *key = "mpi_hw_resource_type";
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, key, "hwloc://PU") == on_cpu, "split by processor");
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, key, "Machine") == on_host, "split by host");
    CHECK(part_size(MPI_COMM_TYPE_HW_GUIDED, key, "Abacus") == 0, "split by unknown hardware");
    CHECK(part_size(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF") == 1, "split by process set");
    int n = part_size(MPI_COMM_TYPE_HW_UNGUIDED, "unused", "hint");
    CHECK(on_cpu == size ? n == 0 : on_cpu <= n && n < size, "an unguided split kept %d ranks", n);
    n = part_size(rank == 0 ? MPI_UNDEFINED : MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD");
    CHECK(n == (rank == 0 ? 0 : size - 1), "a split without rank 0 kept %d ranks", n);
}

int main(void) {
    start();
    grid();
    distributed_graph();
    hardware();
    return finish(WORLD, "comm_topologies");
}
