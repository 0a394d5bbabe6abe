/* One-sided calls. The oracle is the same epoch on a window over the twins. */

typedef enum { FENCE, PSCW, LOCK, LOCK_ALL, REQUESTS, SYNCS } Sync;

static const char *const sync_names[] = {"fence", "PSCW", "lock", "lock_all", "requests"};

/* Origin and target both have an area for each of these, and then the words for the atomics. */
enum { GOT, PUT, ADDED, SWAPPED, RESULT, AREAS };

enum { ADDEND, OLD_SUM, NEW_VALUE, COMPARAND, OLD_VALUE, WORDS };

typedef struct {
    MPI_Win win;
    MPI_Aint bases[MOST_RANKS];
    char *attached;
} Window;

static Window open_window(char *base, long bytes, int is_dynamic) {
    Window w = {.attached = is_dynamic ? base : NULL};
    OK(is_dynamic ? MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win)
                  : MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, WORLD, &w.win));
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    if (is_dynamic) {
        OK(MPI_Win_attach(w.win, base, bytes));
        MPI_Get_address(base, &w.bases[rank]);
        OK(MPI_Allgather(MPI_IN_PLACE, 1, MPI_AINT, w.bases, 1, MPI_AINT, WORLD));
    }
    return w;
}

static void close_window(Window *w) {
    OK(MPI_Barrier(WORLD));
    if (w->attached) OK(MPI_Win_detach(w->win, w->attached));
    OK(MPI_Win_free(&w->win));
}

static void open_epoch(Sync sync, MPI_Win win, int target) {
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    if (sync == FENCE) OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, win));
    if (sync == PSCW) OK(MPI_Win_post(all, 0, win)), OK(MPI_Win_start(all, 0, win));
    if (sync == LOCK) OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win));
    if (sync >= LOCK_ALL) OK(MPI_Win_lock_all(0, win));
    MPI_Group_free(&all);
}

static void close_epoch(Sync sync, MPI_Win win, int target) {
    if (sync == FENCE) OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    if (sync == PSCW) OK(MPI_Win_complete(win)), OK(MPI_Win_wait(win));
    if (sync == LOCK) OK(MPI_Win_unlock(target, win));
    if (sync >= LOCK_ALL) OK(MPI_Win_unlock_all(win));
}

typedef struct {
    Sync sync;
    int target;
    Layout here, there;
    long area; /* In bytes, on both sides. */
} Epoch;

#define HERE(k) p + (k) * e->area, e->here.count, e->here.type
#define THERE(k) e->target, w->bases[e->target] + (k) * e->area, e->there.count, e->there.type

/* Leaves the epoch open. In the last two synchronisations the calls are complete at the origin. */
static void access_window(const Epoch *e, const Window *w, char *p) {
    int64_t *words = (int64_t *)(p + AREAS * e->area);
    MPI_Aint their_words = w->bases[e->target] + AREAS * e->area;
    MPI_Request requests[4];
    open_epoch(e->sync, w->win, e->target);
    OK(MPI_Fetch_and_op(&words[ADDEND], &words[OLD_SUM], MPI_INT64_T, e->target, their_words, MPI_SUM, w->win));
    OK(MPI_Compare_and_swap(&words[NEW_VALUE], &words[COMPARAND], &words[OLD_VALUE], MPI_INT64_T, e->target,
                            their_words + 8 * COMPARAND, w->win));
    if (e->sync == REQUESTS) {
        OK(MPI_Win_flush_local(e->target, w->win));
        OK(MPI_Rget(HERE(GOT), THERE(GOT), w->win, &requests[0]));
        OK(MPI_Rput(HERE(PUT), THERE(PUT), w->win, &requests[1]));
        OK(MPI_Raccumulate(HERE(ADDED), THERE(ADDED), MPI_BXOR, w->win, &requests[2]));
        OK(MPI_Rget_accumulate(HERE(SWAPPED), HERE(RESULT), THERE(SWAPPED), MPI_SUM, w->win, &requests[3]));
        OK(MPI_Waitall(4, requests, (MPI_Status[4]){0}));
        return;
    }
    OK(MPI_Get(HERE(GOT), THERE(GOT), w->win));
    OK(MPI_Put(HERE(PUT), THERE(PUT), w->win));
    OK(MPI_Accumulate(HERE(ADDED), THERE(ADDED), MPI_SUM, w->win));
    OK(MPI_Accumulate(HERE(PUT), THERE(ADDED), MPI_SUM, w->win));
    OK(MPI_Get_accumulate(HERE(SWAPPED), HERE(RESULT), THERE(SWAPPED), MPI_REPLACE, w->win));
    if (e->sync == LOCK_ALL) OK(MPI_Win_flush(e->target, w->win));
}

static void verify_own_memory(const Buffer *memory, const Window *w) {
    OK(MPI_Barrier(WORLD));
    OK(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w->win));
    VERIFY(*memory);
    OK(MPI_Win_unlock(rank, w->win));
    OK(MPI_Barrier(WORLD));
}

/* One window serves every synchronisation, each with other shapes and origins. */
static void window_epochs(Kind kind, int is_dynamic, int n, uint64_t key) {
    static const Shape shapes[] = {FLAT, FLAT, FLAT, VECTOR, WIDE_ROWS, BOX, RECORDS, IRREGULAR};
    /* A fetch into a device from the irregular shape costs a copy for each run. */
    int usable_shapes = COUNT(shapes) - (n > 100 * UNIT);
    long area = 8L * (2 * n + 8 * UNIT), bytes = AREAS * area + 8 * WORDS;
    scene("making a %s window in %s", is_dynamic ? "dynamic" : "created", kind_names[kind]);
    Buffer memory = buffer(kind, bytes);
    ((int64_t *)(memory.twin + AREAS * area))[COMPARAND] = 0, upload(&memory);
    Window on_twins = open_window(memory.twin, bytes, is_dynamic), w = open_window(memory.p, bytes, is_dynamic);
    for (Sync sync = 0; sync < SYNCS; sync++, key++) {
        Shape here = n % UNIT ? FLAT : shapes[mix(key, 4) % usable_shapes];
        Shape there = n % UNIT ? FLAT : shapes[mix(key, 5) % usable_shapes];
        Epoch e = {sync, mix(key, 6) % 4 ? next : rank, layout(here, n), layout(there, n), area};
        Buffer origin = buffer(kind == HOST ? DEVICE : kind_for(key, 1), bytes);
        scene("%s, %d elements, %s in %s to %s in a %s window of rank %d; own window in %s", sync_names[sync], n,
              shape_names[here], kind_names[origin.block->kind], shape_names[there], is_dynamic ? "dynamic" : "created",
              e.target, kind_names[memory.block->kind]);
        /* The comparison holds in every other epoch. */
        int64_t *words = (int64_t *)(origin.twin + AREAS * area);
        words[COMPARAND] = sync % 2 ? -1 : sync / 2, words[NEW_VALUE] = sync / 2 + 1, upload(&origin);
        access_window(&e, &on_twins, origin.twin), close_epoch(sync, on_twins.win, e.target);
        access_window(&e, &w, origin.p);
        if (sync >= LOCK_ALL) VERIFY(origin), refill(&origin);
        close_epoch(sync, w.win, e.target);
        RETIRE(origin), verify_own_memory(&memory, &w);
        drop(&e.here), drop(&e.there);
    }
    close_window(&on_twins), close_window(&w);
    RETIRE(memory);
}

/* All ranks draw tickets from one counter, and add to one array. No ticket is drawn twice and no addend is lost. */
static void contended_atomics(void) {
    enum { DRAWS = 20, CELLS = 301 };
    scene("contended atomics");
    Buffer memory = buffer(DEVICE, 8 * (1 + CELLS)), ones = buffer(DEVICE, 8 * CELLS);
    Buffer tickets = buffer(DEVICE, 8 * DRAWS);
    int64_t *cells = (int64_t *)memory.twin, all_tickets[MOST_RANKS * DRAWS];
    char is_drawn[MOST_RANKS * DRAWS] = {0};
    for (int i = 0; i < CELLS; i++) ((int64_t *)ones.twin)[i] = 1;
    memset(cells, 0, 8 * (1 + CELLS)), upload(&memory), upload(&ones);
    Window w = open_window(memory.p, 8 * (1 + CELLS), 0);
    OK(MPI_Win_lock_all(0, w.win));
    for (int i = 0; i < DRAWS; i++) {
        OK(MPI_Fetch_and_op(ones.p, tickets.p + 8 * i, MPI_INT64_T, 0, 0, MPI_SUM, w.win));
        OK(MPI_Accumulate(ones.p, CELLS, MPI_INT64_T, 0, 8, CELLS, MPI_INT64_T, MPI_SUM, w.win));
        OK(MPI_Win_flush(0, w.win));
    }
    OK(MPI_Win_unlock_all(w.win));
    close_window(&w);
    excuse(&tickets, 0, 8 * DRAWS);
    OK(MPI_Allgather(tickets.twin, DRAWS, MPI_INT64_T, all_tickets, DRAWS, MPI_INT64_T, WORLD));
    for (int64_t *t = all_tickets; t < all_tickets + size * DRAWS; t++)
        CHECK(*t >= 0 && *t < size * DRAWS && !is_drawn[*t]++, "ticket %ld is drawn twice, or is none", (long)*t);
    for (int i = 0; i <= CELLS && rank == 0; i++) cells[i] = size * DRAWS;
    RETIRE(memory), RETIRE(ones), RETIRE(tickets);
}

/* Rank 0 makes no MPI call until rank 1 has finished a whole epoch on its memory, and says so by a file. */
static void computing_target(int is_dynamic) {
    enum { N = 10007, AREA = 8 * N, BYTES = AREAS * AREA + 8 * WORDS };
    const char *signal_file = "epoch-is-over.tmp";
    scene("a target that computes, with a %s window", is_dynamic ? "dynamic" : "created");
    Buffer memory = buffer(DEVICE, BYTES), origin = buffer(DEVICE, BYTES);
    Window on_twins = open_window(memory.twin, BYTES, is_dynamic), w = open_window(memory.p, BYTES, is_dynamic);
    Epoch e = {LOCK, 0, layout(FLAT, N), layout(FLAT, N), AREA};
    if (rank == 1) access_window(&e, &on_twins, origin.twin), close_epoch(LOCK, on_twins.win, 0);
    OK(MPI_Barrier(WORLD));
    if (rank == 1) access_window(&e, &w, origin.p), close_epoch(LOCK, w.win, 0), fclose(fopen(signal_file, "w"));
    while (rank == 0 && unlink(signal_file)) usleep(1000);
    close_window(&on_twins), close_window(&w);
    RETIRE(memory), RETIRE(origin);
}

static void test_windows(void) {
    uint64_t key = 0;
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        for (Kind kind = 0; kind < KINDS; kind++) window_epochs(kind, is_dynamic, 7 * UNIT, key += SYNCS);
        window_epochs(rank % 2 ? HOST : DEVICE, is_dynamic, UNIT, key += SYNCS);
        window_epochs(DEVICE, is_dynamic, 1, key += SYNCS);
        window_epochs(is_dynamic ? HOST : DEVICE, is_dynamic, 301 * UNIT, key += SYNCS);
        computing_target(is_dynamic);
    }
    contended_atomics();
}
