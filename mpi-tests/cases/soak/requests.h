/* One thread's communicators and unfinished operations. */

enum { BLOCKING, NONBLOCKING, PERSISTENT };

enum { WAIT, WAITANY, WAITSOME, WAITALL, TEST, TESTANY, TESTSOME };

typedef struct {
    MPI_Comm c, side;
    int p, me, world[MOST];
} Comm; /* side: for traffic that wildcards must not take */

typedef struct {
    Buffer *a, *b;
    void *arrays;
    int safe, source, tag, cancel, is_receive; /* safe: the step from which waiting cannot deadlock */
    long bytes;
    char what[80];
} Pending;

typedef struct {
    int id, n, step, serial;
    u64 own;
    Comm pool[POOL], next;
    int replaced;
    MPI_Request q[PENDING];
    Pending p[PENDING];
    char what[80];
} Lane;

static Pending *begin(Lane *l, Buffer *a, Buffer *b, int safe, MPI_Request **q) {
    Pending *p = &l->p[l->n];
    *p = (Pending){a, b, .safe = safe}, strcpy(p->what, l->what);
    *(*q = &l->q[l->n++]) = MPI_REQUEST_NULL;
    return p;
}

static void end(Lane *l, int i, MPI_Status *s) {
    Pending *p = &l->p[i];
    int cancelled = 0;
    if (p->cancel) MPI_Test_cancelled(s, &cancelled);
    CHECK(cancelled == p->cancel, "%s: not cancelled", p->what);
    if (p->is_receive) {
        int n;
        MPI_Get_elements(s, p->a->type.t, &n);
        CHECK(s->MPI_SOURCE == p->source && s->MPI_TAG == p->tag && (long)n * p->a->w == p->bytes,
              "%s: status %d %d %d", p->what, s->MPI_SOURCE, s->MPI_TAG, n);
    }
    if (l->q[i] != MPI_REQUEST_NULL) MPI_Request_free(&l->q[i]);
    release(p->a, p->what), release(p->b, p->what), free(p->arrays);
    l->p[i] = l->p[--l->n], l->q[i] = l->q[l->n];
}

static void complete_some(Lane *l) {
    int how = below(&l->own, 8), n = 0, which[PENDING], done[PENDING], count = 0, flag = 1;
    MPI_Request q[PENDING];
    MPI_Status s[PENDING], of[PENDING];
    char ended[PENDING] = {0};
    for (int i = 0; i < l->n; i++)
        if ((how >= TEST || l->p[i].safe < l->step) && below(&l->own, 3)) {
            if (how < TEST && l->p[i].cancel == 2) MPI_Cancel(&l->q[i]), l->p[i].cancel = 1;
            q[n] = l->q[i], which[n++] = i;
        }
    if (!n) return;
    switch (how) {
    case WAIT: MPI_Wait(q, s), done[0] = 0, count = 1; break;
    case WAITANY: MPI_Waitany(n, q, done, s), count = 1; break;
    case WAITSOME: MPI_Waitsome(n, q, &count, done, s); break;
    case TEST: MPI_Test(q, &count, s), done[0] = 0; break;
    case TESTANY: MPI_Testany(n, q, done, &count, s); break;
    case TESTSOME: MPI_Testsome(n, q, &count, done, s); break;
    default:
        how == WAITALL ? MPI_Waitall(n, q, s) : MPI_Testall(n, q, &flag, s);
        for (; flag && count < n; count++) done[count] = count;
    }
    for (int i = 0; i < count; i++)
        l->q[which[done[i]]] = q[done[i]], of[which[done[i]]] = s[i], ended[which[done[i]]] = 1;
    for (int i = l->n; i--;)
        if (ended[i]) end(l, i, &of[i]);
}
