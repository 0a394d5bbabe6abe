/* Breaches of the standard that MPICH or Open MPI forgive. Makes the one that is named, on a communicator that uses
 * messages and on one that uses slots, and prints whether it was "right", "refused" or "wrong". */
#include "check.h"

enum { ROOM = 8, MOST_RANKS = 8 };

static const char *name;
#define IS(habit) (!strcmp(name, habit))

static int ascending(const int *all, int stride) {
    for (int r = 0; r < size; r++)
        if (all[r * stride] != r + 1) return 0;
    return 1;
}

static int on_window(MPI_Comm comm, int *right) {
    int *base, mine = rank + 1, code;
    MPI_Win window;
    MPI_Win_allocate(sizeof mine, sizeof mine, MPI_INFO_NULL, comm, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (IS("free_locked_window")) return MPI_Win_lock_all(0, window), MPI_Win_free(&window);
    if ((code = MPI_Put(&mine, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window))) return code;
    if ((code = MPI_Win_flush_all(window))) return code;
    MPI_Barrier(comm);
    *right = *base == (rank + size - 1) % size + 1;
    return MPI_Win_free(&window);
}

static int breach(MPI_Comm comm, int *right) {
    int a[ROOM * MOST_RANKS] = {0}, b[MOST_RANKS], x = rank + 1, total = size * (size + 1) / 2, code = MPI_ERR_OTHER;
    unsigned char byte = rank == 1, result = 0;
    for (int r = 0; r < size; r++) b[r] = IS("scatter_into_more_room") || IS("scatter_to_own_block") ? r + 1 : x;
    if (IS("allreduce_one_variable")) code = MPI_Allreduce(&x, &x, 1, MPI_INT, MPI_SUM, comm), *right = x == total;
    if (IS("scan_one_variable")) code = MPI_Scan(&x, &x, 1, MPI_INT, MPI_MAX, comm), *right = x == rank + 1;
    if (IS("reduce_scatter_one_array"))
        code = MPI_Reduce_scatter_block(b, b, 1, MPI_INT, MPI_SUM, comm), *right = b[0] == total;
    if (IS("reduce_local_one_variable")) code = MPI_Reduce_local(&x, &x, 1, MPI_INT, MPI_SUM), *right = x == 2 * rank + 2;
    if (IS("allgather_from_own_block"))
        code = MPI_Allgather(b + rank, 1, MPI_INT, b, 1, MPI_INT, comm), *right = ascending(b, 1);
    if (IS("allgather_from_first_block")) code = MPI_Allgather(b, 1, MPI_INT, b, 1, MPI_INT, comm), *right = ascending(b, 1);
    if (IS("gather_from_own_block"))
        code = MPI_Gather(b + rank, 1, MPI_INT, b, 1, MPI_INT, 1, comm), *right = rank != 1 || ascending(b, 1);
    if (IS("scatter_to_own_block")) {
        if (rank != 1) b[rank] = 0;
        code = MPI_Scatter(b, 1, MPI_INT, b + rank, 1, MPI_INT, 1, comm), *right = b[rank] == x;
    }
    if (IS("alltoall_one_array")) code = MPI_Alltoall(b, 1, MPI_INT, b, 1, MPI_INT, comm), *right = ascending(b, 1);
    if (IS("sum_of_bytes")) code = MPI_Allreduce(&byte, &result, 1, MPI_BYTE, MPI_SUM, comm), *right = result == 1;
    if (IS("logical_or_of_bytes")) code = MPI_Allreduce(&byte, &result, 1, MPI_BYTE, MPI_LOR, comm), *right = result == 1;
    if (IS("bcast_into_more_room")) {
        static int room[20000];
        room[0] = x, room[1] = -x;
        code = MPI_Bcast(room, rank == 1 ? 1 : 20000 - rank, MPI_INT, 1, comm), *right = room[0] == 2 && room[1] == -x;
    }
    if (IS("scatter_into_more_room")) code = MPI_Scatter(b, 1, MPI_INT, a, ROOM, MPI_INT, 0, comm), *right = a[0] == x;
    if (IS("gather_into_more_room"))
        code = MPI_Gather(&x, 1, MPI_INT, a, ROOM, MPI_INT, 0, comm), *right = rank || ascending(a, ROOM);
    if (IS("allgather_into_more_room"))
        code = MPI_Allgather(&x, 1, MPI_INT, a, ROOM, MPI_INT, comm), *right = ascending(a, ROOM);
    if (IS("alltoall_into_more_room"))
        code = MPI_Alltoall(b, 1, MPI_INT, a, ROOM, MPI_INT, comm), *right = ascending(a, ROOM);
    if (IS("bcast_of_no_type")) code = MPI_Bcast(a, 0, MPI_DATATYPE_NULL, 0, comm);
    if (IS("negative_colour")) {
        MPI_Comm part;
        code = MPI_Comm_split(comm, rank ? -1 : MPI_UNDEFINED, 0, &part);
        if (!code && rank) MPI_Comm_size(part, &x), *right = x == size - 1, MPI_Comm_free(&part);
    }
    if (IS("bsend_without_buffer") && !(code = MPI_Bsend(&x, 1, MPI_INT, rank, 0, comm)))
        MPI_Recv(a, 1, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE), *right = a[0] == x;
    if (IS("free_mem_of_malloc")) code = MPI_Free_mem(malloc(100));
    if (IS("free_locked_window") || IS("put_without_epoch")) code = on_window(comm, right);
    return code;
}

int main(int argc, char **argv) {
    MPI_Comm fresh, used;
    start();
    MPI_Comm_dup(WORLD, &used);
    for (int i = 0; i < 300; i++) MPI_Barrier(used);
    for (int habit = 1; habit < argc; habit++) {
        int right[2] = {1, 1}, verdict;
        name = argv[habit];
        MPI_Comm_dup(WORLD, &fresh);
        if (breach(fresh, &right[0]) | breach(used, &right[1])) verdict = 1;
        else verdict = right[0] && right[1] ? 0 : 2;
        MPI_Allreduce(MPI_IN_PLACE, &verdict, 1, MPI_INT, MPI_MAX, WORLD);
        if (rank == 0) printf("%s %s\n", name, (const char *[]){"right", "refused", "wrong"}[verdict]);
        MPI_Comm_free(&fresh);
    }
    MPI_Comm_free(&used);
    return MPI_Finalize();
}
