// ranks: 3
// abis: standard
// Dup, create and the topology constructors send no packet, and neither does a repeated create_group.
#include "check.h"

static MPI_T_pvar_session session;
static MPI_T_pvar_handle counter;

/* How many packets this rank has sent since the last call. */
static long long packets(void) {
    static unsigned long long before;
    unsigned long long now = 0;
    CHECK(MPI_T_pvar_read(session, counter, &now) == MPI_SUCCESS, "cannot read the counter");
    long long sent = now - before;
    before = now;
    return sent;
}

#define SILENT(call)                                                                                         \
    do {                                                                                                     \
        OK(call);                                                                                            \
        if (c != MPI_COMM_NULL) OK(MPI_Comm_free(&c));                                                       \
        CHECK(packets() == 0, "%s sent packets", #call);                                                     \
    } while (0)

int main(void) {
    int provided, index, count, next;
    start();
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_pvar_get_index("packets_sent", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &counter, &count));
    OK(MPI_T_pvar_start(session, counter));

    MPI_Comm c, half, inter;
    MPI_Group world, most;
    MPI_Request request;
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_excl(world, 1, (int[]){1}, &most));
    OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter));
    packets();
    OK(MPI_Comm_create_group(WORLD, world, 9, &c));
    CHECK(packets() > 0, "the counter missed the first create_group");
    OK(MPI_Comm_free(&c));

    next = (rank + 1) % size;
    SILENT(MPI_Comm_dup(WORLD, &c));
    SILENT(MPI_Comm_dup(inter, &c));
    SILENT(MPI_Comm_idup(WORLD, &c, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE));
    SILENT(MPI_Comm_create(WORLD, most, &c));
    SILENT(MPI_Comm_create_group(WORLD, world, 9, &c));
    SILENT(MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 1, &c));
    SILENT(MPI_Dist_graph_create_adjacent(WORLD, 1, (int[]){(rank + size - 1) % size}, (int[]){1}, 1, &next,
                                          (int[]){1}, MPI_INFO_NULL, 0, &c));
    OK(MPI_T_finalize());
    return finish(WORLD, "comm_silent");
}
