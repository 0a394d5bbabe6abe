/* Communicators. Every rank keeps the model, member or not. */

enum { DUP, IDUP, SPLIT, CREATE, CREATE_GROUP, MERGE, CART };

static void churn(Lane *l, Comm *c, u64 r) {
    int how = below(&r, 7), order[MOST], p = how <= IDUP || how == MERGE ? c->p : c->p - below(&r, c->p) / 2, me = -1;
    Comm *n = &l->next;
    MPI_Group all, some;
    MPI_Comm made = MPI_COMM_NULL, half, inter;
    MPI_Request q;
    if (how == MERGE && p < 2) how = DUP;
    shuffle(&r, order, c->p);
    for (int i = 0; i < p; i++) {
        if (how <= IDUP || how == CART) order[i] = i;
        if (order[i] == c->me) me = i;
        n->world[i] = c->world[order[i]];
    }
    l->replaced = 1 + below(&r, POOL - 1), n->p = p, n->me = me;
    if (c->me < 0) return;
    MPI_Comm_group(c->c, &all), MPI_Group_incl(all, p, order, &some);
    if (how == DUP) MPI_Comm_dup(c->c, &made);
    if (how == IDUP) MPI_Comm_idup(c->c, &made, &q), MPI_Wait(&q, MPI_STATUS_IGNORE);
    if (how == SPLIT) MPI_Comm_split(c->c, me < 0 ? MPI_UNDEFINED : 7, me, &made);
    if (how == CREATE) MPI_Comm_create(c->c, some, &made);
    if (how == CREATE_GROUP && me >= 0) MPI_Comm_create_group(c->side, some, 5, &made);
    if (how == CART) MPI_Cart_create(c->c, 1, &p, (int[]){1}, 0, &made);
    if (how == MERGE) {
        int high = me >= p / 2, sum;
        MPI_Comm_split(c->c, high, me, &half);
        MPI_Intercomm_create(half, 0, c->side, order[high ? 0 : p / 2], 32000, &inter);
        MPI_Allreduce((int[]){1}, &sum, 1, MPI_INT, MPI_SUM, inter);
        CHECK(sum == (high ? p / 2 : p - p / 2), "%s: sum %d", l->what, sum);
        MPI_Intercomm_merge(inter, high, &made), MPI_Comm_free(&inter), MPI_Comm_free(&half);
    }
    MPI_Group_free(&all), MPI_Group_free(&some);
    CHECK((made != MPI_COMM_NULL) == (me >= 0), "%s: membership", l->what);
    if (me >= 0) n->c = made, MPI_Comm_dup(made, &n->side), MPI_Comm_rank(made, &me);
    CHECK(me == n->me, "%s: rank %d", l->what, me);
}
