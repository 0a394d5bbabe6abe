// ranks: 1 6
// launch: -genv TUTTI_COLL , | -genv TUTTI_REPRODUCIBLE on
// launch: -genv TUTTI_COLL barrier=dissemination,bcast=binomial,gather=binomial,scatter=binomial,allgather=bruck,alltoall=bruck,reduce=binomial,allreduce=doubling,reduce_scatter=halving
// launch: -genv TUTTI_COLL bcast=scatter_allgather,gather=linear,scatter=linear,allgather=ring,alltoall=pairwise,reduce=halving,allreduce=halving,reduce_scatter=pairwise
// launch: -genv TUTTI_COLL alltoall=linear,allreduce=ring | -genv TUTTI_SLOTS_AFTER 0
// launch: -genv TUTTI_COLL reduce=slices,allreduce=slices,alltoall=slots,scan=doubling,neighbor=linear
// Every collective gives the serial answer, in each form and with each algorithm, in place or not, within a group and
// between two.
#include "check.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT, LARGE, FORMS };
enum { LONGEST = 9001, MOST_RANKS = 64, UNTOUCHED = -1 };

static MPI_Comm comm;
static int form, in_place, inter, me, members, peers, n;
static int peer_in_world[MOST_RANKS], in[MOST_RANKS * (LONGEST + 2)], out[MOST_RANKS * (LONGEST + 2)];

/* Makes a call in the current form. LARGE_NAME takes the same arguments where no arrays are among them. */
#define RUN(name, iname, large_name, ...)                                                                    \
    do {                                                                                                     \
        MPI_Request request;                                                                                 \
        if (form == BLOCKING) OK(MPI_##name(__VA_ARGS__, comm));                                             \
        if (form == LARGE) OK(MPI_##large_name(__VA_ARGS__, comm));                                          \
        if (form == NONBLOCKING) OK(MPI_##iname(__VA_ARGS__, comm, &request));                               \
        if (form == PERSISTENT) OK(MPI_##name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request));           \
        if (form == PERSISTENT) OK(MPI_Start(&request));                                                     \
        if (form == NONBLOCKING || form == PERSISTENT) OK(MPI_Wait(&request, MPI_STATUS_IGNORE));            \
        if (form == PERSISTENT) OK(MPI_Request_free(&request));                                              \
    } while (0)
#if MPI_VERSION >= 4 && !defined(OPEN_MPI)
#define CALL(name, iname, ...) RUN(name, iname, name##_c, __VA_ARGS__)
#else
#define CALL(name, iname, ...) RUN(name, iname, name, __VA_ARGS__)
#endif

#define EXPECT(first, count, expression)                                                                     \
    do {                                                                                                     \
        int wrong = 0;                                                                                       \
        for (int i = 0; i < (count); i++) wrong += (first)[i] != (expression);                               \
        CHECK(!wrong, "%d wrong: n=%d form=%d in_place=%d inter=%d", wrong, n, form, in_place, inter);       \
    } while (0)

static int value(int world_rank, int i) { return (world_rank + 1) * 100003 + i; }

static int sum(int ranks, int i) {
    int total = 0;
    for (int r = 0; r < ranks; r++) total += value(peer_in_world[r], i);
    return total;
}

/* Fills the buffers, and returns the send argument. In place, the input starts at out[offset]. */
static const void *input(int here, int offset, int count) {
    for (int i = 0; i < size * (n + 2); i++) in[i] = value(rank, i), out[i] = UNTOUCHED;
    if (here) memcpy(out + offset, in, count * sizeof *in);
    return here ? MPI_IN_PLACE : in;
}

/* Blocks of n or n/2 items, in reverse order, with gaps. */
static int counts[MOST_RANKS], places[MOST_RANKS];
static int length(int r) { return r % 2 ? n / 2 : n; }

static void rooted(int root_in_world) {
    int root = rank == root_in_world ? MPI_ROOT : MPI_PROC_NULL;
    for (int r = 0; r < peers; r++)
        if (peer_in_world[r] == root_in_world) root = r;
    int is_root = rank == root_in_world, here = is_root && in_place, is_member = root >= 0;

    input(is_root, 0, n);
    CALL(Bcast, Ibcast, out, n, MPI_INT, root);
    EXPECT(out, n, root == MPI_PROC_NULL ? UNTOUCHED : value(root_in_world, i));

    const void *send = input(here, 0, n);
    CALL(Reduce, Ireduce, send, out, n, MPI_INT, MPI_SUM, root);
    EXPECT(out, n, is_root ? sum(peers, i) : UNTOUCHED);

    send = input(here, me * n, n);
    CALL(Gather, Igather, send, n, MPI_INT, out, n, MPI_INT, root);
    if (is_root) EXPECT(out, peers * n, value(peer_in_world[i / n], i % n));

    send = input(here, places[me], length(me));
    RUN(Gatherv, Igatherv, Gatherv, send, length(me), MPI_INT, out, counts, places, MPI_INT, root);
    for (int r = 0; r < peers && is_root; r++)
        EXPECT(out + places[r], length(r) + 1, i < length(r) ? value(peer_in_world[r], i) : UNTOUCHED);

    input(0, 0, 0);
    CALL(Scatter, Iscatter, in, n, MPI_INT, here ? MPI_IN_PLACE : out, n, MPI_INT, root);
    if (is_member && !here) EXPECT(out, n, value(root_in_world, me * n + i));

    RUN(Scatterv, Iscatterv, Scatterv, in, counts, places, MPI_INT, here ? MPI_IN_PLACE : out, length(me),
        MPI_INT, root);
    if (is_member && !here) EXPECT(out, length(me), value(root_in_world, (members - 1 - me) * (n + 1) + i));
}

static void exchanges(void) {
    const void *send = input(in_place, me * n, n);
    CALL(Allgather, Iallgather, send, n, MPI_INT, out, n, MPI_INT);
    EXPECT(out, peers * n, value(peer_in_world[i / n], i % n));

    send = input(in_place, places[me], length(me));
    RUN(Allgatherv, Iallgatherv, Allgatherv, send, length(me), MPI_INT, out, counts, places, MPI_INT);
    for (int r = 0; r < peers; r++)
        EXPECT(out + places[r], length(r) + 1, i < length(r) ? value(peer_in_world[r], i) : UNTOUCHED);

    send = input(in_place, 0, peers * n);
    CALL(Alltoall, Ialltoall, send, n, MPI_INT, out, n, MPI_INT);
    EXPECT(out, peers * n, value(peer_in_world[i / n], me * n + i % n));

    int both[MOST_RANKS], bytes[MOST_RANKS], their_place = (members - 1 - me) * (n + 1);
    MPI_Datatype types[MOST_RANKS];
    for (int r = 0; r < peers; r++) both[r] = length(me + r), bytes[r] = places[r] * sizeof *in, types[r] = MPI_INT;
    for (int typed = 0; typed < 2; typed++) {
        send = input(in_place, 0, peers * (n + 1));
        if (typed)
            RUN(Alltoallw, Ialltoallw, Alltoallw, send, both, bytes, types, out, both, bytes, types);
        else
            RUN(Alltoallv, Ialltoallv, Alltoallv, send, both, places, MPI_INT, out, both, places, MPI_INT);
        for (int r = 0; r < peers; r++) EXPECT(out + places[r], both[r], value(peer_in_world[r], their_place + i));
    }
}

static void reductions(void) {
    const void *send = input(in_place, 0, n);
    CALL(Allreduce, Iallreduce, send, out, n, MPI_INT, MPI_SUM);
    EXPECT(out, n + 1, i < n ? sum(peers, i) : UNTOUCHED);
    if (inter) return;

    send = input(in_place, 0, peers * n);
    CALL(Reduce_scatter_block, Ireduce_scatter_block, send, out, n, MPI_INT, MPI_SUM);
    EXPECT(out, n, sum(peers, me * n + i));

    int first = (me + 1) / 2 * length(0) + me / 2 * length(1);
    send = input(in_place, 0, peers * n);
    RUN(Reduce_scatter, Ireduce_scatter, Reduce_scatter, send, out, counts, MPI_INT, MPI_SUM);
    EXPECT(out, length(me), sum(peers, first + i));

    send = input(in_place, 0, n);
    CALL(Scan, Iscan, send, out, n, MPI_INT, MPI_SUM);
    EXPECT(out, n, sum(me + 1, i));

    send = input(in_place, 0, n);
    CALL(Exscan, Iexscan, send, me || in_place ? out : NULL, n, MPI_INT, MPI_SUM);
    if (me) EXPECT(out, n, sum(me, i));
}

static void everything_on(MPI_Comm chosen, int first_peer, int count) {
    static const int lengths[] = {0, 7, LONGEST};
    comm = chosen, peers = count;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    MPI_Comm_test_inter(comm, &inter);
    for (int k = 0; k < 3; k++) {
        n = lengths[k];
        for (int r = 0; r < peers; r++)
            peer_in_world[r] = first_peer + r, counts[r] = length(r), places[r] = (peers - 1 - r) * (n + 1);
        for (form = 0; form < (n == 7 ? FORMS : PERSISTENT); form++)
            for (in_place = 0; in_place < 2 - inter; in_place++) {
                OK(MPI_Barrier(comm));
                rooted((form + 3 * in_place + k) % size);
                exchanges();
                reductions();
            }
    }
}

int main(void) {
    start();
    everything_on(WORLD, 0, size);
    if (size > 2) {
        MPI_Comm half, both;
        int split = size / 3, is_low = rank < split;
        MPI_Comm_split(WORLD, is_low, 0, &half);
        MPI_Intercomm_create(half, 0, WORLD, is_low ? split : 0, 0, &both);
        everything_on(both, is_low ? split : 0, is_low ? size - split : split);
        MPI_Comm_free(&both);
        MPI_Comm_free(&half);
    }
    return finish(WORLD, "coll_forms");
}
