/* Collectives. */

enum {
    BARRIER,
    BCAST,
    REDUCE,
    ALLREDUCE,
    SCAN,
    EXSCAN,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    COLLECTIVES
};

enum { TO_ROOT, FROM_ROOT, SAME_TO_ALL, EACH_TO_EACH };

enum { SUM, XOR, COMPOSE };

static MPI_Op compose;

static u64 affine(u64 f, u64 g) {
    return (u64)(uint32_t)((f >> 32 | 1) * (g >> 32 | 1)) << 32 | (uint32_t)((g >> 32 | 1) * f + g);
}

static void compose_all(void *in, void *inout, int *n, MPI_Datatype *t) {
    for (int i = 0; i < *n; i++) ((u64 *)inout)[i] = affine(((u64 *)in)[i], ((u64 *)inout)[i]);
}

static u64 reduced(u64 key, int op, int ranks, long i) {
    u64 v = item(mix(key, 0), i);
    for (int k = 1; k < ranks; k++) {
        u64 x = item(mix(key, k), i);
        v = op == SUM ? v + x : op == XOR ? v ^ x : affine(v, x);
    }
    return v;
}

#define CALL(Name, name, ...)                                                                                          \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                                                   \
     : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, q)                                                               \
                           : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, q))

static void collective(Lane *l, Comm *c, u64 r, int kind, int form, long most) {
    int p = c->p, me = c->me, root = below(&r, p), w = any_width(&r), in_place = !below(&r, 4), op = below(&r, 3), sc,
        rc;
    if (kind >= REDUCE && kind <= REDUCE_SCATTER) w = op == SUM && w != 8 ? 4 : op == COMPOSE ? 8 : w;
    long n = length(&r, w, kind >= REDUCE_SCATTER_BLOCK ? most / p : most);
    u64 own = mix(r, 100 + me);

    struct {
        int sc[MOST], sd[MOST], rc[MOST], rd[MOST];
        MPI_Datatype st[MOST], rt[MOST];
    } *v = calloc(1, sizeof *v);

    MPI_Op o = op == SUM ? MPI_SUM : op == XOR ? MPI_BXOR : compose;
    MPI_Request *q;
    Pending *pending = begin(l, NULL, NULL, l->step, &q);
    Buffer *a = NULL, *b = NULL;
    snprintf(pending->what, 80, "%.40s coll %d form %d n %ld in place %d", l->what, kind, form, n, in_place);
    if (kind == BARRIER) CALL(Barrier, barrier, c->c);
    else if (kind == BCAST) {
        b = buffer(&own, n, w, &rc), fill(b, 0, n, r, me == root);
        CALL(Bcast, bcast, b->p, rc, b->type.t, root, c->c);
    } else if (kind <= REDUCE_SCATTER) {
        long total = n, first = 0, mine = n;
        if (kind >= REDUCE_SCATTER_BLOCK) {
            total = 0;
            for (int i = 0; i < p; total += v->rc[i++]) {
                v->rc[i] = kind == REDUCE_SCATTER_BLOCK ? n : below(&r, 3) * n / 2;
                if (i == me) first = total, mine = v->rc[i];
            }
        }
        if ((kind == REDUCE && me != root) || kind >= EXSCAN) in_place = 0;
        a = flat(&own, total, w), b = flat(&own, total, w);
        fill(in_place ? b : a, 0, total, mix(r, me), 1);
        int ranks = kind == SCAN ? me + 1 : kind == EXSCAN ? me : kind == REDUCE && me != root ? 0 : p;
        for (long i = 0; i < mine && ranks; i++) set(b, i, reduced(r, op, ranks, first + i), 0);
        void *s = in_place ? MPI_IN_PLACE : a->p;
        if (kind == REDUCE) CALL(Reduce, reduce, s, b->p, n, basic(w), o, root, c->c);
        if (kind == ALLREDUCE) CALL(Allreduce, allreduce, s, b->p, n, basic(w), o, c->c);
        if (kind == SCAN) CALL(Scan, scan, s, b->p, n, basic(w), o, c->c);
        if (kind == EXSCAN) CALL(Exscan, exscan, s, b->p, n, basic(w), o, c->c);
        if (kind == REDUCE_SCATTER_BLOCK)
            CALL(Reduce_scatter_block, reduce_scatter_block, s, b->p, n, basic(w), o, c->c);
        if (kind == REDUCE_SCATTER) CALL(Reduce_scatter, reduce_scatter, s, b->p, v->rc, basic(w), o, c->c);
    } else { /* gather, scatter, allgather and alltoall, each even and then uneven; alltoallw */
        int shape = kind == ALLTOALLW ? EACH_TO_EACH : (kind - GATHER) / 2, uneven = kind == ALLTOALLW || kind % 2,
            order[MOST];
        Type st = dividing(&own, n, w), rt = dividing(&own, n, w);
#define KEY(from, to) mix(mix(r, from), shape == SAME_TO_ALL ? 0 : to)
#define LENGTH(from, to) (uneven ? (long)(KEY(from, to) % 3) * n : n)
        int sends = shape == EACH_TO_EACH || (shape == FROM_ROOT && me == root) ? p : shape != FROM_ROOT, items = 0;
        int takes = shape >= SAME_TO_ALL || (shape == TO_ROOT && me == root) ? p : shape == FROM_ROOT;
        in_place &= shape == SAME_TO_ALL || (shape == EACH_TO_EACH && !uneven) || (shape == TO_ROOT && me == root);
        shuffle(&own, order, p);
        for (int k = 0; k < sends; k++) {
            int i = uneven && sends == p ? order[k] : k;
            v->sc[i] = LENGTH(me, sends == p && shape != TO_ROOT ? i : root) / st.n, v->sd[i] = items,
            items += v->sc[i] + uneven;
        }
        a = buffer_of(&own, st, items, w), items = 0;
        for (int k = 0; k < takes; k++) {
            int i = uneven && takes == p ? order[k] : k;
            v->rc[i] = LENGTH(shape == FROM_ROOT ? root : i, me) / rt.n, v->rd[i] = items, items += v->rc[i] + uneven;
        }
        b = buffer_of(&own, rt, items, w);
        for (int i = 0; i < sends; i++)
            fill(a, v->sd[i] * st.n, v->sc[i] * st.n, KEY(me, shape == TO_ROOT ? root : i), 1);
        for (int i = 0; i < takes; i++) {
            if (in_place && shape == EACH_TO_EACH) fill(b, v->rd[i] * rt.n, n, KEY(me, i), 1);
            fill(b, v->rd[i] * rt.n, v->rc[i] * rt.n, KEY(shape == FROM_ROOT ? root : i, me), in_place && i == me);
        }
        void *s = in_place ? MPI_IN_PLACE : a->p;
        sc = v->sc[0], rc = v->rc[0];
        if (kind == GATHER) CALL(Gather, gather, s, sc, st.t, b->p, rc, rt.t, root, c->c);
        if (kind == GATHERV) CALL(Gatherv, gatherv, s, sc, st.t, b->p, v->rc, v->rd, rt.t, root, c->c);
        if (kind == SCATTER) CALL(Scatter, scatter, s, sc, st.t, b->p, rc, rt.t, root, c->c);
        if (kind == SCATTERV) CALL(Scatterv, scatterv, s, v->sc, v->sd, st.t, b->p, rc, rt.t, root, c->c);
        if (kind == ALLGATHER) CALL(Allgather, allgather, s, sc, st.t, b->p, rc, rt.t, c->c);
        if (kind == ALLGATHERV) CALL(Allgatherv, allgatherv, s, sc, st.t, b->p, v->rc, v->rd, rt.t, c->c);
        if (kind == ALLTOALL) CALL(Alltoall, alltoall, s, sc, st.t, b->p, rc, rt.t, c->c);
        if (kind == ALLTOALLV) CALL(Alltoallv, alltoallv, s, v->sc, v->sd, st.t, b->p, v->rc, v->rd, rt.t, c->c);
        for (int i = 0; i < p && kind == ALLTOALLW; i++)
            v->sd[i] *= (st.ub - st.lb) * w, v->rd[i] *= (rt.ub - rt.lb) * w, v->st[i] = st.t, v->rt[i] = rt.t;
        if (kind == ALLTOALLW) CALL(Alltoallw, alltoallw, s, v->sc, v->sd, v->st, b->p, v->rc, v->rd, v->rt, c->c);
    }
    pending->a = a, pending->b = b, pending->arrays = v;
    if (kind == EXSCAN && me == 0) b->bytes = 0; /* undefined there */
    if (form == PERSISTENT && b) {
        char *before = memcpy(malloc(b->bytes + 1), b->is, b->bytes);
        for (int times = below(&r, 3); times--; memcpy(b->is, before, b->bytes), upload(b))
            MPI_Start(q), MPI_Wait(q, MPI_STATUS_IGNORE), verify(b, pending->what);
        free(before);
    }
    if (form == PERSISTENT) MPI_Start(q);
    if (form == BLOCKING) end(l, l->n - 1, NULL);
}
