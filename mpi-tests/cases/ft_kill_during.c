// ranks: 4
// runs: fence 1 | lock 2 | lock_all 3 | pscw 4 | make_window 5 | two_phase 6 | atomic 7 | nonblocking 8 | shared 9 | open 10 | long 11 | intercomm 12 | from_group 13 | partitioned 14 | finalize 15
// launch: --ft
// A rank is killed at a seeded instant in a loop of one kind of call. The others get a fault class, free what they
// hold, shrink and finish. Args: kind, seed.
#include "ft.h"

enum { INTS = 1 << 16, LONG_INTS = 8 << 20, BLOCK_INTS = 16, LATEST_DEATH_USEC = 40000 };
#define PATH "ft_kill_during.dat"
#define IGNORE MPI_STATUS_IGNORE

static MPI_Comm comm;
static MPI_Group group;
static MPI_Win window = MPI_WIN_NULL;
static MPI_File file = MPI_FILE_NULL;
static int *out, *in, fault;
static long seed;

/* Makes the call unless an earlier one has failed. It may fail only with a fault class. */
#define TRY(call) (fault || noted(call, #call))

static int noted(int code, const char *call) {
    CHECK(!code || is_fault(code), "class %d from %s", class_of(code), call);
    return fault = code;
}

/* Each of the other ranks in turn. */
static int other(long turn) { return (rank + 1 + turn % (size - 1)) % size; }

static void with_window(void) {
    void *base;
    if (seed % 3 == 0) OK(MPI_Win_allocate(INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &base, &window));
    else OK(MPI_Win_create(in, INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
}

static void with_file(void) {
    OK(MPI_File_open(comm, PATH, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
}

static void with_interleaved_file(void) {
    MPI_Datatype block, tile;
    with_file();
    MPI_Type_contiguous(BLOCK_INTS, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, BLOCK_INTS * sizeof(int) * size, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, BLOCK_INTS * sizeof(int) * rank, MPI_INT, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&block), MPI_Type_free(&tile);
}

static void with_atomic_file(void) {
    with_interleaved_file();
    OK(MPI_File_set_atomicity(file, 1));
}

static void fence(long turn) {
    TRY(MPI_Win_fence(0, window));
    TRY(MPI_Accumulate(out, INTS, MPI_INT, other(turn), 0, INTS, MPI_INT, MPI_SUM, window));
}

static void lock(long turn) {
    if (TRY(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, turn % size, 0, window))) return;
    TRY(MPI_Put(out, INTS, MPI_INT, turn % size, 0, INTS, MPI_INT, window));
    int unlocked = MPI_Win_unlock(turn % size, window);
    TRY(unlocked);
}

static void lock_all(long turn) {
    static int before;
    if (turn == 0) TRY(MPI_Win_lock_all(0, window));
    TRY(MPI_Accumulate(out, INTS, MPI_INT, turn % size, 0, INTS, MPI_INT, MPI_SUM, window));
    TRY(MPI_Fetch_and_op(out, &before, MPI_INT, other(turn), 0, MPI_SUM, window));
    if (TRY(MPI_Win_flush_all(window))) MPI_Win_unlock_all(window);
}

static void pscw(long turn) {
    TRY(MPI_Win_post(group, 0, window));
    TRY(MPI_Win_start(group, 0, window));
    TRY(MPI_Get(out, INTS, MPI_INT, other(turn), 0, INTS, MPI_INT, window));
    TRY(MPI_Win_complete(window));
    TRY(MPI_Win_wait(window));
}

static void make_window(long turn) {
    MPI_Win made;
    void *base;
    if (turn % 2) TRY(MPI_Win_allocate(4096, 1, MPI_INFO_NULL, comm, &base, &made));
    else TRY(MPI_Win_create(in, 4096, 1, MPI_INFO_NULL, comm, &made));
    if (fault) return;
    MPI_Win_set_errhandler(made, MPI_ERRORS_RETURN);
    TRY(MPI_Win_free(&made));
}

static void write_and_read(int count) {
    TRY(MPI_File_write_at_all(file, 0, out, count, MPI_INT, IGNORE));
    TRY(MPI_File_read_at_all(file, 0, in, count, MPI_INT, IGNORE));
}

static void two_phase(long turn) { write_and_read(INTS); }

static void atomic(long turn) { write_and_read(10 * BLOCK_INTS); }

static void nonblocking(long turn) {
    MPI_Request request;
    TRY(MPI_File_iwrite_at_all(file, 0, out, INTS, MPI_INT, &request));
    TRY(MPI_Wait(&request, IGNORE));
}

static void shared(long turn) {
    TRY(MPI_File_write_shared(file, out, 4, MPI_INT, IGNORE));
    TRY(MPI_File_write_ordered(file, out, 4, MPI_INT, IGNORE));
}

static void open_and_close(long turn) {
    MPI_File opened;
    TRY(MPI_File_open(comm, PATH, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &opened));
    TRY(MPI_File_close(&opened));
}

static void long_messages(long turn) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (long i = 0; i < LONG_INTS; i += 1024) out[i] = turn;
    TRY(MPI_Sendrecv(out, LONG_INTS, MPI_INT, next, 0, in, LONG_INTS, MPI_INT, previous, 0, comm, IGNORE));
    for (long i = 0; i < LONG_INTS && !fault; i += 1024) CHECK(in[i] == turn, "element %ld is %d", i, in[i]);
    TRY(MPI_Bcast(out, LONG_INTS, MPI_INT, turn % size, comm));
}

static void intercomm(long turn) {
    MPI_Comm half, between, made;
    if (TRY(MPI_Comm_split(comm, rank % 2, 0, &half))) return;
    if (!TRY(MPI_Intercomm_create(half, 0, comm, !(rank % 2), 1, &between))) {
        if (TRY(MPI_Intercomm_merge(between, 0, &made))) MPIX_Comm_revoke(between);
        else MPI_Comm_free(&made);
        MPI_Comm_free(&between);
    }
    if (fault) MPIX_Comm_revoke(half);
    MPI_Comm_free(&half);
    if (!TRY(MPI_Comm_create_group(comm, group, turn % 999, &made))) MPI_Comm_free(&made);
}

static void from_group(long turn) {
    MPI_Comm made;
    char tag[30];
    sprintf(tag, "turn %ld", turn);
    if (!TRY(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &made))) MPI_Comm_free(&made);
}

static void partitioned(long turn) {
    MPI_Request requests[2];
    TRY(MPI_Psend_init(out, 4, INTS / 4, MPI_INT, (rank + 1) % size, 0, comm, MPI_INFO_NULL, &requests[0]));
    TRY(MPI_Precv_init(in, 4, INTS / 4, MPI_INT, (rank + size - 1) % size, 0, comm, MPI_INFO_NULL, &requests[1]));
    TRY(MPI_Startall(2, requests));
    TRY(MPI_Pready_range(0, 3, requests[0]));
    TRY(MPI_Wait(&requests[0], IGNORE));
    if (!TRY(MPI_Wait(&requests[1], IGNORE))) MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static const struct kind {
    const char *name;
    void (*step)(long turn), (*prepare)(void);
} KINDS[] = {
    {"fence", fence, with_window},
    {"lock", lock, with_window},
    {"lock_all", lock_all, with_window},
    {"pscw", pscw, with_window},
    {"make_window", make_window},
    {"two_phase", two_phase, with_interleaved_file},
    {"atomic", atomic, with_atomic_file},
    {"nonblocking", nonblocking, with_interleaved_file},
    {"shared", shared, with_file},
    {"open", open_and_close},
    {"long", long_messages},
    {"intercomm", intercomm},
    {"from_group", from_group},
    {"partitioned", partitioned},
    {NULL},
};

/* No communicator is left for a verdict: the survivors pass by returning. */
static int die_in_finalize(int victim, long usec) {
    meet(comm);
    if (rank == victim) die_in(usec);
    else usleep(rand() % (1 + rank * 300));
    MPI_Finalize();
    if (rank == victim) pause();
    if (rank == !victim) puts("PASS ft_kill_during finalize");
    return 0;
}

int main(int argc, char **argv) {
    start();
    seed = arg(argc, argv, 2, 1);
    srand(seed * 7919 + 1);
    int victim = rand() % size;
    long usec = rand() % LATEST_DEATH_USEC;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_group(comm, &group);
    if (!strcmp(argv[1], "finalize")) return die_in_finalize(victim, usec / 100);

    const struct kind *kind = KINDS;
    while (kind->name && strcmp(kind->name, argv[1])) kind++;
    if (!kind->name) fprintf(stderr, "there is no kind %s\n", argv[1]), MPI_Abort(WORLD, 2);
    out = calloc(LONG_INTS, sizeof(int)), in = calloc(LONG_INTS, sizeof(int));
    if (kind->prepare) kind->prepare();
    meet(comm);
    if (rank == victim) die_in(usec);
    for (long turn = 0; !fault; turn++) kind->step(turn);
    MPIX_Comm_revoke(comm);
    if (window != MPI_WIN_NULL) MPI_Win_free(&window);
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    if (rank == victim) pause();
    shrink(&comm);
    return finish(comm, "ft_kill_during %s", kind->name);
}
