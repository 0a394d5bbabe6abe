// ranks: 2 3 14
// runs: 1 60
// launch: -genv TUTTI_SLOTS_AFTER 0 | -genv TUTTI_SLOTS_AFTER 40
// abis: standard
// Nonblocking calls pile up, persistent ones start in different orders, and blocking ones come between, before and after
// they get slots. Calls with a wrong length end in every form, and harm none of the others. Args: seed, rounds.
#include "check.h"
#include "counters.h"

enum { BCAST, ALLREDUCE, ALLTOALLV, ALLGATHERV, GATHERV, REDUCE_SCATTER, SCAN, NEIGHBOURS, KINDS };
enum { BLOCKING, NONBLOCKING, PERSISTENT, PILE = 6, MOST = 20000, MOST_RANKS = 64 };

typedef struct {
    int kind, n, root, round, counts[MOST_RANKS], starts[MOST_RANKS], *out, *in;
} Call;

static MPI_Comm ring;

static int value(const Call *c, int from, int i) { return from * 1009 + c->round * 31 + i; }

static void describe(Call *c, int kind, int n, int root) {
    c->kind = kind, c->n = n, c->root = root;
    for (int r = 0; r < size; r++) c->counts[r] = n, c->starts[r] = r * n;
    c->out = realloc(c->out, (size * n + 1) * sizeof(int)), c->in = realloc(c->in, (size * n + 1) * sizeof(int));
}

static void fill(Call *c, int round) {
    c->round = round;
    for (int i = 0; i < size * c->n; i++) c->out[i] = value(c, rank, i), c->in[i] = -1;
}

#define MAKE(call, icall, ...)                                                                                \
    return form == BLOCKING      ? MPI_##call(__VA_ARGS__, ring)                                              \
           : form == NONBLOCKING ? MPI_##icall(__VA_ARGS__, ring, request)                                    \
                                 : MPI_##call##_init(__VA_ARGS__, ring, MPI_INFO_NULL, request)

static int make(Call *c, int form, MPI_Request *request) {
    int n = c->n, *counts = c->counts, *starts = c->starts;
    switch (c->kind) {
    case BCAST: MAKE(Bcast, Ibcast, rank == c->root ? c->out : c->in, n, MPI_INT, c->root);
    case ALLREDUCE: MAKE(Allreduce, Iallreduce, c->out, c->in, n, MPI_INT, MPI_MAX);
    case ALLTOALLV: MAKE(Alltoallv, Ialltoallv, c->out, counts, starts, MPI_INT, c->in, counts, starts, MPI_INT);
    case ALLGATHERV: MAKE(Allgatherv, Iallgatherv, c->out, n, MPI_INT, c->in, counts, starts, MPI_INT);
    case GATHERV: MAKE(Gatherv, Igatherv, c->out, n, MPI_INT, c->in, counts, starts, MPI_INT, c->root);
    case REDUCE_SCATTER: MAKE(Reduce_scatter, Ireduce_scatter, c->out, c->in, counts, MPI_INT, MPI_MAX);
    case SCAN: MAKE(Scan, Iscan, c->out, c->in, n, MPI_INT, MPI_MAX);
    default: MAKE(Neighbor_allgather, Ineighbor_allgather, c->out, n, MPI_INT, c->in, n, MPI_INT);
    }
}

static void verify(const Call *c) {
    int kind = c->kind, wrong = 0, from_all = kind >= ALLTOALLV && kind <= GATHERV;
    if (kind == BCAST ? rank == c->root : kind == GATHERV && rank != c->root) return;
    for (int block = 0; block < (from_all ? size : kind == NEIGHBOURS ? 2 : 1); block++) {
        int from = from_all ? block : kind == BCAST ? c->root : kind == SCAN ? rank : size - 1;
        if (kind == NEIGHBOURS) from = (rank + size - 1 + 2 * block) % size;
        int offset = kind == ALLTOALLV || kind == REDUCE_SCATTER ? rank * c->n : 0;
        for (int i = 0; i < c->n; i++) wrong += c->in[block * c->n + i] != value(c, from, offset + i);
    }
    CHECK(!wrong, "round %d, kind %d of %d items: %d are wrong", c->round, kind, c->n, wrong);
}

static int some_length(void) {
    static const int lengths[] = {0, 1, 9, 700, 3001, MOST};
    return lengths[random() % (size > 8 ? 5 : 6)];
}

static void describe_any(Call *c) {
    int kind = random() % KINDS, n = some_length();
    describe(c, kind, n, random() % size);
}

/* Rank 1 gives one item more than the others. The root, which is rank 0, may be all that is told. */
static void with_a_wrong_length(int form, int round) {
    static Call c;
    MPI_Request request;
    int kind = random() % KINDS, n = some_length(), code, told;
    describe(&c, kind, n + (rank == 1), 0), fill(&c, round);
    code = make(&c, form, &request);
    if (form == NONBLOCKING) code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    told = code != MPI_SUCCESS;
    CHECK(!told || class_of(code) == MPI_ERR_TRUNCATE || class_of(code) == MPI_ERR_COUNT, "class %d", class_of(code));
    OK(MPI_Allreduce(MPI_IN_PLACE, &told, 1, MPI_INT, MPI_MAX, WORLD));
    CHECK(told, "no rank was told in round %d, of kind %d", round, kind);
}

int main(int argc, char **argv) {
    static Call piled[PILE], kept[KINDS], blocking, wrong;
    MPI_Request requests[PILE], persistent[KINDS], wrong_persistent;
    start();
    srandom(arg(argc, argv, 1, 1));
    OK(MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring));
    for (int k = 0; k < KINDS; k++) {
        describe(&kept[k], k, some_length(), k % size);
        OK(make(&kept[k], PERSISTENT, &persistent[k]));
    }
    describe(&wrong, ALLREDUCE, 5 + (rank == 1), 0), fill(&wrong, 0);
    OK(make(&wrong, PERSISTENT, &wrong_persistent));
    int rounds = arg(argc, argv, 2, 60);
    unsigned long long packets = 0;
    for (int round = 0; round < rounds; round++) {
        if (round == rounds - 5) packets = variable("packets_sent");
        for (int p = 0; p < PILE; p++) {
            describe_any(&piled[p]), fill(&piled[p], round);
            OK(make(&piled[p], NONBLOCKING, &requests[p]));
        }
        for (int k = 0; k < KINDS; k++) {
            fill(&kept[(k + rank) % KINDS], round);
            OK(MPI_Start(&persistent[(k + rank) % KINDS]));
        }
        if (random() % size == rank) usleep(300);
        describe_any(&blocking), fill(&blocking, round);
        OK(make(&blocking, BLOCKING, NULL));
        verify(&blocking);
        for (int p = PILE; p--;) {
            OK(MPI_Wait(&requests[(p + rank) % PILE], MPI_STATUS_IGNORE));
            verify(&piled[(p + rank) % PILE]);
        }
        OK(MPI_Waitall(KINDS, persistent, MPI_STATUSES_IGNORE));
        for (int k = 0; k < KINDS; k++) verify(&kept[k]);
        OK(MPI_Start(&wrong_persistent));
        CHECK(MPI_Wait(&wrong_persistent, MPI_STATUS_IGNORE) != MPI_SUCCESS, "round %d: a wrong length succeeded", round);
        for (int i = 0; i < 50 && round == 0; i++) OK(MPI_Barrier(WORLD) ?: MPI_Barrier(ring));
        if (round > 10) with_a_wrong_length(round % 2 ? BLOCKING : NONBLOCKING, round);
    }
    CHECK(variable("packets_sent") == packets, "calls in the last rounds sent messages");
    for (int k = 0; k < KINDS; k++) MPI_Request_free(&persistent[k]);
    MPI_Request_free(&wrong_persistent), MPI_Comm_free(&ring);
    return finish(WORLD, "coll_streams");
}
