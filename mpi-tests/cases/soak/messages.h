/* Point to point. */

enum { STANDARD, SYNCHRONOUS, BUFFERED };

enum { IRECV, RECV_INIT, RECV, PROBE, IPROBE, MPROBE, IMPROBE };

enum { SENDRECV, SENDRECV_REPLACE, READY_SEND, STARTALL, ISEND };

enum { CANCEL_UNMATCHED, CANCEL_RECEIVE, CANCEL_SEND };

typedef struct {
    int comm, from, to, sent, posted, tag, any_tag, any_source, w;
    long n;
    u64 key;
} Message;

static void send_message(Lane *l, Message *m) {
    u64 r = mix(m->key, 2);
    Comm *c = &l->pool[m->comm];
    int count, mode = below(&r, 4), form = below(&r, 3);
    Buffer *b = buffer(&r, m->n, m->w, &count);
    MPI_Request *q;
    fill(b, 0, m->n, m->key, 1);
    if (mode == BUFFERED && m->n * m->w > 140000) mode = STANDARD;
    if (form == BLOCKING && mode != BUFFERED && (m->posted > m->sent || m->from == m->to)) form = NONBLOCKING;
    begin(l, b, NULL, m->posted, &q);
#define ARGS b->p, count, b->type.t, m->to, m->tag, c->c
    if (form == BLOCKING)
        (mode == SYNCHRONOUS ? MPI_Ssend : mode == BUFFERED ? MPI_Bsend : MPI_Send)(ARGS), end(l, l->n - 1, NULL);
    if (form == NONBLOCKING) (mode == SYNCHRONOUS ? MPI_Issend : mode == BUFFERED ? MPI_Ibsend : MPI_Isend)(ARGS, q);
    if (form == PERSISTENT)
        (mode == SYNCHRONOUS ? MPI_Ssend_init
         : mode == BUFFERED  ? MPI_Bsend_init
                             : MPI_Send_init)(ARGS, q),
            MPI_Start(q);
#undef ARGS
}

static void receive_message(Lane *l, Message *m) {
    u64 r = mix(m->key, 3);
    Comm *c = &l->pool[m->comm];
    int count, may_block = m->sent < m->posted || (m->sent == m->posted), flag = 0;
    int form = may_block ? below(&r, 9) : below(&r, 2);
    int from = m->any_source ? MPI_ANY_SOURCE : m->from, tag = m->any_tag ? MPI_ANY_TAG : m->tag;
    Buffer *b = buffer(&r, m->n + (below(&r, 3) ? 0 : length(&r, m->w, 70000)), m->w, &count);
    MPI_Request *q;
    MPI_Status s;
    MPI_Message found;
    fill(b, 0, m->n, m->key, 0);
    Pending *p = begin(l, b, NULL, m->sent, &q);
    p->is_receive = 1, p->source = m->from, p->tag = m->tag, p->bytes = m->n * m->w;
    if (form == PROBE) MPI_Probe(from, tag, c->c, &s);
    while (form == IPROBE && !flag) MPI_Iprobe(from, tag, c->c, &flag, &s);
    if (form == MPROBE) MPI_Mprobe(from, tag, c->c, &found, &s);
    while (form == IMPROBE && !flag) MPI_Improbe(from, tag, c->c, &flag, &found, &s);
    if (form >= PROBE && form <= IMPROBE) {
        MPI_Get_count(&s, basic(m->w), &flag);
        CHECK(flag == m->n && s.MPI_TAG == m->tag && s.MPI_SOURCE == m->from, "%s: probed %d", l->what, flag);
    }
    if (form == IRECV || form == IPROBE) MPI_Irecv(b->p, count, b->type.t, from, tag, c->c, q);
    else if (form == RECV_INIT) MPI_Recv_init(b->p, count, b->type.t, from, tag, c->c, q), MPI_Start(q);
    else if (form == IMPROBE) MPI_Imrecv(b->p, count, b->type.t, &found, q);
    else if (form == MPROBE) MPI_Mrecv(b->p, count, b->type.t, &found, &s), end(l, l->n - 1, &s);
    else MPI_Recv(b->p, count, b->type.t, from, tag, c->c, &s), end(l, l->n - 1, &s);
}

/* Ring exchanges that repeat, so that adaptive routes change under way. */
static void exchange(Lane *l, Comm *c, u64 r) {
    int w = any_width(&r), shift = 1 + below(&r, c->p), how = below(&r, 5), tag = l->serial, sc, rc;
    long n = length(&r, w, 1 << 20), times = 1 + below(&r, n * w > 70000 ? 8 : 80);
    int to = (c->me + shift) % c->p, from = (c->me + c->p - shift) % c->p;
    u64 own = mix(r, c->me);
    Buffer *a = buffer(&own, n, w, &sc), *b = buffer(&own, n, w, &rc);
    MPI_Request q[2];
    if (how == STARTALL)
        MPI_Recv_init(b->p, rc, b->type.t, from, tag, c->side, q),
            MPI_Send_init(a->p, sc, a->type.t, to, tag, c->side, q + 1);
    while (times--) {
        fill(a, 0, n, mix(r + times, c->me), 1);
        if (how == SENDRECV_REPLACE) fill(b, 0, n, mix(r + times, c->me), 1);
        fill(b, 0, n, mix(r + times, from), 0);
        if (how == SENDRECV)
            MPI_Sendrecv(a->p, sc, a->type.t, to, tag, b->p, rc, b->type.t, from, tag, c->side, MPI_STATUS_IGNORE);
        if (how == SENDRECV_REPLACE)
            MPI_Sendrecv_replace(b->p, rc, b->type.t, to, tag, from, tag, c->side, MPI_STATUS_IGNORE);
        if (how == READY_SEND || how == ISEND) MPI_Irecv(b->p, rc, b->type.t, from, tag, c->side, q);
        if (how == READY_SEND) MPI_Barrier(c->side), MPI_Irsend(a->p, sc, a->type.t, to, tag, c->side, q + 1);
        if (how == ISEND) MPI_Isend(a->p, sc, a->type.t, to, tag, c->side, q + 1);
        if (how == STARTALL) MPI_Startall(2, q);
        if (how >= READY_SEND) MPI_Waitall(2, q, MPI_STATUSES_IGNORE);
        verify(b, l->what);
    }
    if (how == STARTALL) MPI_Request_free(q), MPI_Request_free(q + 1);
    release(a, l->what), release(b, l->what);
}

/* All send to one, which takes them as they come. Each sender's order must hold. */
static void funnel(Lane *l, Comm *c, u64 r) {
    int root = below(&r, c->p), each = 1 + below(&r, 40), seen[MOST] = {0}, count;
    long most = below(&r, 2) ? 300 : 70000;
    MPI_Barrier(c->side);
    for (int i = 0; i < (c->me == root ? each * (c->p - 1) : each); i++) {
        MPI_Status s = {0};
        MPI_Message m;
        if (c->me == root) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, c->side, &m, &s);
        int from = c->me == root ? s.MPI_SOURCE : c->me, k = seen[from]++;
        u64 key = mix(mix(r, from), k), t = key;
        long n = length(&t, 4, most);
        Buffer *b = buffer(&l->own, n, 4, &count);
        fill(b, 0, n, key, c->me != root);
        if (c->me != root) MPI_Send(b->p, count, b->type.t, root, k, c->side);
        else MPI_Mrecv(b->p, count, b->type.t, &m, &s);
        CHECK(c->me != root || s.MPI_TAG == k, "%s: out of order", l->what);
        release(b, l->what);
    }
    MPI_Barrier(c->side);
}

static void cancel(Lane *l, Comm *c, u64 r) {
    int how = below(&r, without & SEND_CANCEL ? 2 : 3), from = below(&r, c->p), to = below(&r, c->p), count, gone = 0;
    long n = length(&r, 4, 300000);
    MPI_Request q, *later;
    MPI_Status s;
    if ((c->me != from && c->me != to) || from == to) return;
    Buffer *b = buffer(&l->own, n, 4, &count);
    if (how == CANCEL_UNMATCHED) {
        begin(l, b, NULL, 0, &later)->cancel = 2;
        MPI_Irecv(b->p, count, b->type.t, below(&r, 2) ? from : MPI_ANY_SOURCE, 30000, c->c, later);
        return;
    }
    if (c->me == from) {
        fill(b, 0, n, r, 1);
        (below(&l->own, 2) ? MPI_Issend : MPI_Isend)(b->p, count, b->type.t, to, l->serial, c->side, &q);
        if (how == CANCEL_SEND) MPI_Cancel(&q);
        MPI_Wait(&q, &s), MPI_Test_cancelled(&s, &gone);
        if (how == CANCEL_SEND) MPI_Send(&gone, 1, MPI_INT, to, 31000, c->side);
    } else {
        MPI_Irecv(b->p, count, b->type.t, from, l->serial, c->side, &q);
        if (how == CANCEL_SEND) MPI_Recv(&gone, 1, MPI_INT, from, 31000, c->side, &s);
        if (how == CANCEL_RECEIVE || gone) MPI_Cancel(&q);
        int withdrawn;
        MPI_Wait(&q, &s), MPI_Test_cancelled(&s, &withdrawn);
        CHECK(how == CANCEL_RECEIVE || withdrawn == gone, "%s: both cancelled and delivered", l->what);
        if (how == CANCEL_RECEIVE && withdrawn)
            verify(b, l->what), MPI_Recv(b->p, count, b->type.t, from, l->serial, c->side, &s);
        if (!gone) fill(b, 0, n, r, 0);
    }
    release(b, l->what);
}

static void partitioned(Lane *l, Comm *c, u64 r) {
    int from = below(&r, c->p), to = below(&r, c->p), parts = 1 + below(&r, 12), theirs = 1 + below(&r, 6), order[12];
    long unit = 1 + length(&r, 4, 20000), n = unit * parts * theirs;
    if ((c->me != from && c->me != to) || from == to) return;
    Type t = dividing(&l->own, unit, 4);
    Buffer *b = buffer_of(&l->own, t, n / t.n, 4);
    MPI_Request q;
    if (c->me == from) MPI_Psend_init(b->p, parts, n / parts / t.n, t.t, to, l->serial, c->side, MPI_INFO_NULL, &q);
    else MPI_Precv_init(b->p, theirs, n / theirs / t.n, t.t, from, l->serial, c->side, MPI_INFO_NULL, &q);
    for (int times = 1 + below(&r, 3); times--;) {
        fill(b, 0, n, r + times, c->me == from), shuffle(&l->own, order, parts), MPI_Start(&q);
        for (int i = 0; i < parts && c->me == from; i++) MPI_Pready(order[i], q);
        for (int flag = c->me == from; !flag;) MPI_Parrived(q, order[0] % theirs, &flag);
        MPI_Wait(&q, MPI_STATUS_IGNORE), verify(b, l->what);
    }
    MPI_Request_free(&q), release(b, l->what);
}
