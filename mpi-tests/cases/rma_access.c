// ranks: 1 4
// launch: -genv TUTTI_SINGLE_COPY auto | -genv TUTTI_SINGLE_COPY off | -genv TUTTI_TRANSPORT fabric
// Every kind of window, on each path: long and strided data under each synchronisation mode, atomicity, exclusion, and
// a target that makes no MPI call.
#include "rma_window.h"

enum { ITEMS = 40001, ROUNDS = 25 };

static long mine[ITEMS], fetched[ITEMS];
static int next, previous;

static void expect_strided(const Window *w, long factor, const char *what) {
    long wrong = 0;
    for (long i = 0; i < ITEMS; i++) wrong += w->own[2 * i] != factor * (previous * ITEMS + i) || w->own[2 * i + 1];
    CHECK(!wrong, "kind %d: %ld wrong after %s", w->kind, wrong, what);
}

static void expect_fetched(const Window *w, long factor, const char *what) {
    long wrong = 0;
    for (long i = 0; i < ITEMS; i++) wrong += fetched[i] != factor * mine[i];
    CHECK(!wrong, "kind %d: %ld wrong from %s", w->kind, wrong, what);
}

static MPI_Group only(int member) {
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

static void strided(int kind) {
    Window w = open_window(kind, 2 * ITEMS);
    MPI_Aint there = at(&w, next, 0);
    MPI_Group origin = only(previous), target = only(next);
    MPI_Datatype alternate;
    MPI_Request request;
    MPI_Type_vector(ITEMS, 1, 2, MPI_LONG, &alternate);
    MPI_Type_commit(&alternate);

    OK(MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win));
    OK(MPI_Put(mine, ITEMS, MPI_LONG, next, there, 1, alternate, w.win));
    OK(MPI_Win_fence(0, w.win));
    expect_strided(&w, 1, "put");

    OK(MPI_Win_start(target, 0, w.win));
    OK(MPI_Win_post(origin, 0, w.win));
    OK(MPI_Get_accumulate(mine, ITEMS, MPI_LONG, fetched, ITEMS, MPI_LONG, next, there, 1, alternate, MPI_SUM, w.win));
    OK(MPI_Win_complete(w.win));
    OK(MPI_Win_wait(w.win));
    expect_fetched(&w, 1, "get_accumulate");
    expect_strided(&w, 2, "get_accumulate");

    OK(MPI_Win_lock_all(0, w.win));
    OK(MPI_Rget(fetched, ITEMS, MPI_LONG, next, there, 1, alternate, w.win, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    expect_fetched(&w, 2, "rget");
    OK(MPI_Win_unlock_all(w.win));

    MPI_Type_free(&alternate);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    close_window(&w);
}

/* Three counters on rank 0, raised by fetch-and-op, by compare-and-swap, and by get and put under a lock. */
static void counters(int kind) {
    Window w = open_window(kind, 3);
    long one = 1, seen, tickets = 0, all_tickets, total = ROUNDS * size;
    OK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win));
    for (long round = 0, expected = 0, raised; round < ROUNDS; round++) {
        OK(MPI_Fetch_and_op(&one, &seen, MPI_LONG, 0, at(&w, 0, 0), MPI_SUM, w.win));
        OK(MPI_Win_flush_local(0, w.win));
        tickets += seen;
        do {
            expected = seen, raised = expected + 1;
            OK(MPI_Compare_and_swap(&raised, &expected, &seen, MPI_LONG, 0, at(&w, 0, 1), w.win));
            OK(MPI_Win_flush(0, w.win));
        } while (seen != expected && !bad);
    }
    OK(MPI_Win_unlock(0, w.win));
    for (int round = 0; round < ROUNDS; round++) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win));
        OK(MPI_Get(&seen, 1, MPI_LONG, 0, at(&w, 0, 2), 1, MPI_LONG, w.win));
        OK(MPI_Win_flush(0, w.win));
        seen++;
        OK(MPI_Put(&seen, 1, MPI_LONG, 0, at(&w, 0, 2), 1, MPI_LONG, w.win));
        OK(MPI_Win_unlock(0, w.win));
    }
    MPI_Allreduce(&tickets, &all_tickets, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(all_tickets == total * (total - 1) / 2, "kind %d: tickets add up to %ld", kind, all_tickets);
    for (int i = 0; i < 3 && rank == 0; i++) CHECK(w.own[i] == total, "kind %d: counter %d is %ld", kind, i, w.own[i]);
    close_window(&w);
}

/* The flag is written in a second epoch, so the first must have ended without the target's help. */
static void passive_target(int kind) {
    Window w = open_window(kind, 2);
    for (long item = 0, value = 7; item < 2 && rank == size - 1; item++) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win));
        OK(MPI_Accumulate(&value, 1, MPI_LONG, 0, at(&w, 0, item), 1, MPI_LONG, MPI_REPLACE, w.win));
        OK(MPI_Win_unlock(0, w.win));
    }
    while (rank == 0 && !((volatile long *)w.own)[1]) usleep(100);
    CHECK(rank || w.own[0] == 7, "kind %d: %ld arrived", kind, w.own[0]);
    close_window(&w);
}

static void shared_memory(void) {
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint bytes;
    int here, ranks, unit;
    char *own, *first;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &here);
    MPI_Comm_size(host, &ranks);
    OK(MPI_Win_allocate_shared(3, 1, MPI_INFO_NULL, host, &own, &win));
    memset(own, here, 3);
    OK(MPI_Win_fence(0, win));
    OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first));
    for (int i = 0; i < 3 * ranks; i++) CHECK(first[i] == i / 3, "shared byte %d is %d", i, first[i]);
    OK(MPI_Win_free(&win));
    MPI_Comm_free(&host);
}

int main(void) {
    start();
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (long i = 0; i < ITEMS; i++) mine[i] = rank * ITEMS + i;
    for (int kind = 0; kind < KINDS; kind++) {
        strided(kind);
        counters(kind);
        passive_target(kind);
    }
    shared_memory();
    return finish(WORLD, "rma_access");
}
