/* Windows: a part to get, a part to add to, a counter, and a part to put to for each origin. */

enum { ON_MALLOC, ON_ALLOC_MEM, ALLOCATED, DYNAMIC };

enum { FENCE, PSCW, LOCK_ALL, LOCK };

enum { GET, ACCUMULATE, PUT };

static void window(Lane *l, Comm *c, u64 r) {
    int p = c->p, me = c->me, kind = below(&r, 4), w = below(&r, 2) ? 4 : 8, count;
    long n = 1 + length(&r, w, 600000 / p);
    Type t = dividing(&r, n, w);
    while (t.lb > 0) drop(&t), t = dividing(&r, n, w); /* a target displacement may not be negative */
    long items = n / t.n, part = items * (t.ub - t.lb), bytes = ((2 + p) * part + 1) * w, counted = 0;
    char *base, *want = calloc(1, bytes), *found = malloc(bytes);
    MPI_Aint at[MOST] = {0}, mine;
    MPI_Win win;
    MPI_Group all;
    Block *block = kind == ON_MALLOC || kind == DYNAMIC ? any_block(r, bytes) : NULL;
    const Block *memory = block ? block : &(Block){.kind = HOST};
    if (kind == ON_MALLOC || kind == DYNAMIC) base = block ? block->start : malloc(bytes);
    if (kind == ON_ALLOC_MEM) MPI_Alloc_mem(bytes, MPI_INFO_NULL, &base);
    if (kind <= ON_ALLOC_MEM) MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, c->side, &win);
    if (kind == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, c->side, &base, &win);
    if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, c->side, &win), MPI_Win_attach(win, base, bytes),
            MPI_Get_address(base, &mine);
        MPI_Allgather(&mine, 1, MPI_AINT, at, 1, MPI_AINT, c->side);
    }
#define ELEMENT(k, i) (want + ((k) * part - t.lb + place(&t, i)) * w)
    for (long i = 0; i < n; i++) store(ELEMENT(0, i), w, item(mix(r, me), i));
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, win), transfer(memory, base, want, bytes), MPI_Win_unlock(me, win);
    MPI_Comm_group(c->side, &all);
    for (u64 e = mix(r, 77), epochs = 1 + below(&e, 3); epochs--;) {
        int sync = below(&e, 4), held = 0;
        Buffer *used[3 * MOST];
        u64 one = 1, old[MOST];
        MPI_Barrier(c->side);
        if (sync == FENCE) MPI_Win_fence(0, win);
        if (sync == PSCW) MPI_Win_post(all, 0, win), MPI_Win_start(all, 0, win);
        if (sync == LOCK_ALL) MPI_Win_lock_all(0, win);
        for (int k = 0; k < p; k++) {
            int to = (me + k) % p, does = mix(mix(e, me), to) % 16, by_request = sync >= LOCK_ALL && below(&l->own, 2);
            MPI_Aint o = at[to] - t.lb * w;
            MPI_Request q[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
            if (sync == LOCK) MPI_Win_lock(below(&l->own, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, to, 0, win);
            for (int op = GET; op <= PUT; op++) {
                if (!(does >> op & 1)) continue;
                Buffer *b = used[held++] = buffer(&l->own, n, w, &count);
                fill(b, 0, n, op ? mix(mix(e + op, me), to) : mix(r, to), op);
#define ARGS(k) b->p, count, b->type.t, to, o + (k) * part *w, items, t.t
                if (op == GET) by_request ? MPI_Rget(ARGS(0), win, q) : MPI_Get(ARGS(0), win);
                if (op == ACCUMULATE)
                    by_request ? MPI_Raccumulate(ARGS(1), MPI_SUM, win, q + 1) : MPI_Accumulate(ARGS(1), MPI_SUM, win);
                if (op == PUT) by_request ? MPI_Rput(ARGS(2 + me), win, q + 2) : MPI_Put(ARGS(2 + me), win);
            }
            if (does & 8) MPI_Fetch_and_op(&one, old + to, basic(w), to, at[to] + bytes - w, MPI_SUM, win);
            MPI_Waitall(3, q, MPI_STATUSES_IGNORE);
            if (sync == LOCK) MPI_Win_unlock(to, win);
            if (sync == LOCK_ALL && !below(&l->own, 3)) MPI_Win_flush(to, win);
            else if (sync != LOCK && !by_request) continue;
            while (held && (sync == LOCK || !k)) release(used[--held], l->what);
        }
        if (sync == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        if (sync == PSCW) MPI_Win_complete(win), MPI_Win_wait(win);
        if (sync == LOCK_ALL) MPI_Win_unlock_all(win);
        while (held) release(used[--held], l->what);
        for (int from = 0; from < p; from++) {
            int does = mix(mix(e, from), me) % 16;
            u64 added = mix(mix(e + 1, from), me), put = mix(mix(e + 2, from), me);
            for (long i = 0; i < n && does & 6; i++) {
                u64 sum = 0;
                if (does & 2) memcpy(&sum, ELEMENT(1, i), w), store(ELEMENT(1, i), w, sum + item(added, i));
                if (does & 4) store(ELEMENT(2 + from, i), w, item(put, i));
            }
            store(want + bytes - w, w, counted += does >> 3);
        }
        MPI_Barrier(c->side), MPI_Win_lock(MPI_LOCK_SHARED, me, 0, win), transfer(memory, found, base, bytes);
        CHECK(!memcmp(found, want, bytes), "%s: window of kind %d differs, sync %d, n %ld", l->what, kind, sync, n);
        MPI_Win_unlock(me, win);
    }
    if (kind == DYNAMIC) MPI_Win_detach(win, base);
    MPI_Win_free(&win), MPI_Group_free(&all), drop(&t), free(want), free(found);
    if (block) give_block(block);
    else if (kind != ALLOCATED) kind == ON_ALLOC_MEM ? (void)MPI_Free_mem(base) : free(base);
}
