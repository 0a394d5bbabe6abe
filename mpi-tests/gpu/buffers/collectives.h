/* Every collective in every form. The oracle is the same call on the twins. */

typedef enum {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVES
} Collective;

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } Form;

static const char *const form_names[] = {"blocking", "nonblocking", "persistent"};
static const char *const collective_names[] = {
    "Bcast", "Gather", "Gatherv", "Scatter", "Scatterv", "Allgather", "Allgatherv", "Alltoall", "Alltoallv",
    "Alltoallw", "Reduce", "Allreduce", "Reduce_scatter_block", "Reduce_scatter", "Scan", "Exscan",
    "Neighbor_allgather", "Neighbor_allgatherv", "Neighbor_alltoall", "Neighbor_alltoallv", "Neighbor_alltoallw"};

/* One side's arguments, for all variants of a call. */
typedef struct {
    MPI_Datatype type, types[MOST_RANKS];
    int count, counts[MOST_RANKS], places[MOST_RANKS], byte_places[MOST_RANKS];
    MPI_Aint addresses[MOST_RANKS];
} Blocks;

typedef struct {
    Collective which;
    Form form;
    MPI_Comm comm;
    MPI_Op op;
    int root, is_in_place;
    Blocks out, in;
} Call;

#define IN_FORM(Name, name, ...)                                                                                       \
    return c->form == BLOCKING      ? MPI_##Name(__VA_ARGS__, c->comm)                                                 \
           : c->form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, c->comm, request)                                       \
                                    : MPI_##Name##_init(__VA_ARGS__, c->comm, MPI_INFO_NULL, request)
#define EVEN(side) side, c->side.count, c->side.type
#define UNEVEN(side) side, c->side.counts, c->side.places, c->side.type
#define TYPED(side, places) side, c->side.counts, c->side.places, c->side.types
#define OPERANDS out, in, c->in.count, c->in.type, c->op

static int call_collective(const Call *c, void *out, void *in, MPI_Request *request) {
    *request = MPI_REQUEST_NULL;
    if (c->is_in_place) *(c->which == SCATTER || c->which == SCATTERV ? &in : &out) = MPI_IN_PLACE;
    switch (c->which) {
    case BCAST: IN_FORM(Bcast, bcast, EVEN(in), c->root);
    case GATHER: IN_FORM(Gather, gather, EVEN(out), EVEN(in), c->root);
    case GATHERV: IN_FORM(Gatherv, gatherv, EVEN(out), UNEVEN(in), c->root);
    case SCATTER: IN_FORM(Scatter, scatter, EVEN(out), EVEN(in), c->root);
    case SCATTERV: IN_FORM(Scatterv, scatterv, UNEVEN(out), EVEN(in), c->root);
    case ALLGATHER: IN_FORM(Allgather, allgather, EVEN(out), EVEN(in));
    case ALLGATHERV: IN_FORM(Allgatherv, allgatherv, EVEN(out), UNEVEN(in));
    case ALLTOALL: IN_FORM(Alltoall, alltoall, EVEN(out), EVEN(in));
    case ALLTOALLV: IN_FORM(Alltoallv, alltoallv, UNEVEN(out), UNEVEN(in));
    case ALLTOALLW: IN_FORM(Alltoallw, alltoallw, TYPED(out, byte_places), TYPED(in, byte_places));
    case REDUCE: IN_FORM(Reduce, reduce, OPERANDS, c->root);
    case ALLREDUCE: IN_FORM(Allreduce, allreduce, OPERANDS);
    case REDUCE_SCATTER_BLOCK: IN_FORM(Reduce_scatter_block, reduce_scatter_block, OPERANDS);
    case REDUCE_SCATTER: IN_FORM(Reduce_scatter, reduce_scatter, out, in, c->in.counts, c->in.type, c->op);
    case SCAN: IN_FORM(Scan, scan, OPERANDS);
    case EXSCAN: IN_FORM(Exscan, exscan, OPERANDS);
    case NEIGHBOR_ALLGATHER: IN_FORM(Neighbor_allgather, neighbor_allgather, EVEN(out), EVEN(in));
    case NEIGHBOR_ALLGATHERV: IN_FORM(Neighbor_allgatherv, neighbor_allgatherv, EVEN(out), UNEVEN(in));
    case NEIGHBOR_ALLTOALL: IN_FORM(Neighbor_alltoall, neighbor_alltoall, EVEN(out), EVEN(in));
    case NEIGHBOR_ALLTOALLV: IN_FORM(Neighbor_alltoallv, neighbor_alltoallv, UNEVEN(out), UNEVEN(in));
    default: IN_FORM(Neighbor_alltoallw, neighbor_alltoallw, TYPED(out, addresses), TYPED(in, addresses));
    }
}

static void complete(const Call *c, MPI_Request *request) {
    if (c->form == PERSISTENT) OK(MPI_Start(request));
    OK(MPI_Wait(request, MPI_STATUS_IGNORE));
}

static void excuse_undefined(const Call *c, const Buffer *in) {
    long extent = extent_of(c->in.type), end = in->bytes - in->origin - GUARD;
    if (c->which == EXSCAN && rank == 0 && !c->is_in_place) excuse(in, 0, c->in.count * extent);
    if (c->which == REDUCE_SCATTER_BLOCK && c->is_in_place) excuse(in, c->in.count * extent, end);
    if (c->which == REDUCE_SCATTER && c->is_in_place) excuse(in, c->in.counts[rank] * extent, end);
}

/* A persistent call starts twice, and `refresh` gives it other data for the second time. */
static void call_on_both(const Call *c, const Buffer *out, const Buffer *in, void (*refresh)(const Buffer *)) {
    MPI_Request on_twins, request;
    OK(call_collective(c, out->twin, in->twin, &on_twins));
    complete(c, &on_twins);
    OK(call_collective(c, out->p, in->p, &request));
    complete(c, &request);
    if (c->form == PERSISTENT) {
        excuse_undefined(c, in), VERIFY(*in);
        refresh(out), refresh(in);
        complete(c, &on_twins), complete(c, &request);
        MPI_Request_free(&on_twins), MPI_Request_free(&request);
    }
    excuse_undefined(c, in), VERIFY(*in), VERIFY(*out);
}

/* Lays out `shares[i]` times `n` items for peer i, in falling order with a gap after each. Returns the items in all. */
static int arrange(Blocks *b, MPI_Datatype type, int n, int own_share, const int *shares, int peers) {
    int end = 0;
    b->type = type, b->count = own_share * n;
    for (int i = peers; i--; end += b->counts[i] + 1) {
        b->types[i] = type, b->counts[i] = shares[i] * n, b->places[i] = end;
        b->addresses[i] = b->byte_places[i] = end * extent_of(type);
    }
    return end > peers * n + b->count ? end : peers * n + b->count;
}

/* An item is three elements, with gaps or without. */
static MPI_Datatype triple(int has_gaps) {
    MPI_Datatype type;
    MPI_Type_vector(3, 1, has_gaps ? 2 : 1, MPI_INT64_T, &type), MPI_Type_commit(&type);
    return type;
}

static void collective_in(Kind from, Kind to, Collective which, Form form, MPI_Comm comm, int n, int wants_in_place,
                          uint64_t key) {
    int is_inter, me, peers, reduces = which >= REDUCE && which <= EXSCAN, has_gaps = !reduces && mix(key, 2) % 2;
    MPI_Comm_test_inter(comm, &is_inter), MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &peers);
    if (is_inter) MPI_Comm_remote_size(comm, &peers);
    if (which >= NEIGHBOR_ALLGATHER) peers = 2;
    Call c = {which, form, comm, MPI_SUM, mix(key, 3) % size};
    /* The groups of the intercommunicator are the even and the odd ranks. */
    if (is_inter) c.root = c.root == rank ? MPI_ROOT : c.root % 2 == rank % 2 ? MPI_PROC_NULL : c.root / 2;
    int is_rooted = which <= SCATTERV || which == REDUCE;
    c.is_in_place = wants_in_place && which != BCAST && (!is_rooted || c.root == rank);

    int shares[MOST_RANKS], own_share = 1, by_pair = which == ALLTOALLV || which == ALLTOALLW;
    int by_rank = which == GATHERV || which == SCATTERV || which == ALLGATHERV;
    by_rank |= which == REDUCE_SCATTER && !is_inter;
    for (int i = 0; i < MOST_RANKS; i++) shares[i] = by_pair ? (key + me + i) % 3 : by_rank ? (key + i) % 3 : 1;
    if (by_rank) own_share = shares[me];
    /* Both groups must reduce the same number of items, and each scatters them over its own members. */
    if (is_inter && (which == REDUCE_SCATTER || which == REDUCE_SCATTER_BLOCK)) n *= peers, peers = size;

    MPI_Datatype sent = reduces ? MPI_INT64_T : triple(has_gaps && key % 3);
    MPI_Datatype received = reduces ? sent : triple(has_gaps);
    Buffer out = buffer_for(from, (Layout){sent, arrange(&c.out, sent, n, own_share, shares, peers)});
    Buffer in = buffer_for(to, (Layout){received, arrange(&c.in, received, n, own_share, shares, peers)});
    scene("%s %s%s%s, n %d%s, root %d, %s to %s", form_names[form], collective_names[which],
          c.is_in_place ? " in place" : "", is_inter ? " between groups" : "", n, has_gaps ? " with gaps" : "", c.root,
          kind_names[out.block->kind], kind_names[in.block->kind]);
    call_on_both(&c, &out, &in, refill);
    discard(&out), discard(&in);
    if (!reduces) MPI_Type_free(&sent), MPI_Type_free(&received);
}

static void collective(Collective which, Form form, MPI_Comm comm, int n, int wants_in_place, uint64_t key) {
    collective_in(kind_for(key, 0), kind_for(key, 1), which, form, comm, n, wants_in_place, key);
}

/* From 1 MiB a block these may stay on the devices, but only if every rank has its buffers there. */
static void test_long_collectives(void) {
    static const Collective calls[] = {BCAST, ALLGATHER, ALLTOALL, ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER};
    for (int i = 0, key = 0; i < COUNT(calls); i++) {
        int n = calls[i] < REDUCE ? 43711 : 131101;
        collective_in(DEVICE, DEVICE, calls[i], BLOCKING, WORLD, n, 0, key++);
        collective_in(STREAM_ORDERED, DEVICE, calls[i], BLOCKING, WORLD, n, 1, key++);
        collective_in(DEVICE, rank == i % size ? HOST : DEVICE, calls[i], BLOCKING, WORLD, n, 0, key++);
    }
}

static void test_collectives(void) {
    static const int counts[] = {1, 0, 13, 701, 2741};
    MPI_Comm line, half, inter;
    uint64_t key = 0;
    /* The ends of a line have MPI_PROC_NULL as a neighbour. */
    OK(MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line));
    OK(MPI_Comm_split(WORLD, rank % 2, rank, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter));
    for (Collective which = 0; which < COLLECTIVES; which++) {
        int has_neighbours = which >= NEIGHBOR_ALLGATHER;
        MPI_Comm comm = has_neighbours ? line : WORLD;
        for (Form form = 0; form < FORMS; form++) {
            for (int i = 0; i < COUNT(counts); i++) collective(which, form, comm, counts[i], 0, key++);
            if (has_neighbours) continue;
            collective(which, form, comm, 13, 1, key++), collective(which, form, comm, 2741, 1, key++);
            if (which == SCAN || which == EXSCAN) continue;
            collective(which, form, inter, 13, 0, key++), collective(which, form, inter, 2741, 0, key++);
        }
        int reduces = which >= REDUCE && which <= EXSCAN;
        collective(which, which % FORMS, comm, reduces ? 70001 : 20011, !has_neighbours && which % 2, key++);
    }
    MPI_Comm_free(&line), MPI_Comm_free(&half), MPI_Comm_free(&inter);
}
