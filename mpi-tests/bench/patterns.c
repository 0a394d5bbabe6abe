/* Times what applications do: patterns halo|busy|threads|progress|irregular|window */
#include "timing.h"
#include <pthread.h>
#include <time.h>

static MPI_Request requests[4];
static MPI_Status statuses[4];

/* Halos: both neighbours on a ring get fresh data, which is then read. */

enum { DOUBLES_PER_LINE = 8, EDGE = 64 };
enum Form { NONBLOCKING, PERSISTENT };
static MPI_Comm ring;
static MPI_Datatype face;

static void fill(void) {
    for (long i = 0; i < count(); i += DOUBLES_PER_LINE) in[i] = in[count() + i] = stamp;
    mark(in, count(), stamp);
    mark(in + count(), count(), stamp);
}
static void consume(void) {
    int fresh = 1;
    for (long i = 0; i < count(); i += DOUBLES_PER_LINE) fresh &= out[i] == stamp && out[count() + i] == stamp;
    require(fresh && marked(out + count(), count(), stamp), "halo");
}
static void post(enum Form form) {
    int n = count(), persistent = form == PERSISTENT;
    (persistent ? MPI_Recv_init : MPI_Irecv)(out, n, MPI_DOUBLE, previous, 0, WORLD, &requests[0]);
    (persistent ? MPI_Recv_init : MPI_Irecv)(out + n, n, MPI_DOUBLE, next, 1, WORLD, &requests[1]);
    (persistent ? MPI_Send_init : MPI_Isend)(in, n, MPI_DOUBLE, next, 0, WORLD, &requests[2]);
    (persistent ? MPI_Send_init : MPI_Isend)(in + n, n, MPI_DOUBLE, previous, 1, WORLD, &requests[3]);
}
static void by_waitall(void) {
    fill();
    post(NONBLOCKING);
    MPI_Waitall(4, requests, statuses);
    consume();
}
static void by_startall(void) {
    fill();
    MPI_Startall(4, requests);
    MPI_Waitall(4, requests, statuses);
    consume();
}
static void by_testall(void) {
    fill();
    post(NONBLOCKING);
    for (int done = 0; !done;) MPI_Testall(4, requests, &done, statuses);
    consume();
}
static void by_probe(void) {
    int n = count();
    fill();
    MPI_Isend(in, n, MPI_DOUBLE, next, 0, WORLD, &requests[0]);
    MPI_Isend(in + n, n, MPI_DOUBLE, previous, 1, WORLD, &requests[1]);
    for (int tag = 0; tag < 2; tag++) {
        for (int found = 0; !found;) MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, statuses);
        MPI_Recv(out + tag * n, n, MPI_DOUBLE, statuses->MPI_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(2, requests, statuses);
    consume();
}
static void by_neighbours(void) {
    fill();
    MPI_Neighbor_alltoall(in, count(), MPI_DOUBLE, out, count(), MPI_DOUBLE, ring);
    consume();
}

static void swap_face(void) {
    in[0] = stamp;
    MPI_Sendrecv(in, 1, face, next, 0, out, 1, face, previous, 0, WORLD, MPI_STATUS_IGNORE);
    require(out[0] == stamp, "face");
}

static void halo(void) {
    static const long LENGTHS[] = {40, 1000, 24000, 200000, 0};
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    sweep("waitall", LENGTHS, by_waitall, 1);
    sweep("testall", LENGTHS, by_testall, 1);
    sweep("probe", LENGTHS, by_probe, 1);
    sweep("neighbours", LENGTHS, by_neighbours, 1);
    for (const long *length = LENGTHS; *length; length++) {
        bytes = *length;
        post(PERSISTENT);
        measure("startall", bytes, by_startall, 1);
        for (int i = 0; i < 4; i++) MPI_Request_free(&requests[i]);
    }
    for (int axis = 1; axis < 3; axis++) {
        int whole[] = {EDGE, EDGE, EDGE}, part[] = {EDGE, EDGE, EDGE}, origin[] = {0, 0, 0};
        part[axis] = 2;
        MPI_Type_create_subarray(3, whole, part, origin, MPI_ORDER_C, MPI_DOUBLE, &face);
        MPI_Type_commit(&face);
        measure(axis == 1 ? "face_of_rows" : "face_of_points", 2 * EDGE * EDGE * sizeof(double), swap_face, 1);
        MPI_Type_free(&face);
    }
}

/* Short calls in a program that has other things going on, as mpi4py, PETSc and task runtimes do: MPI_THREAD_MULTIPLE
 * with one thread, a communicator and a type of its own, a message not yet received and a receive not yet matched. */

static MPI_Comm own;
static MPI_Datatype item;
static void busy_sendrecv(void) {
    int mine = size - 1 - rank;
    mark(in, count(), stamp);
    MPI_Sendrecv(in, count(), item, (mine + 1) % size, 0, out, count(), item, MPI_ANY_SOURCE, 0, own, statuses);
    require(marked(out, count(), stamp), "sendrecv");
}
static void busy_allreduce(void) {
    mark(out, count(), stamp + rank);
    MPI_Allreduce(MPI_IN_PLACE, out, count(), MPI_DOUBLE, MPI_SUM, own);
    require(marked(out, count(), sum_of_stamps()), "allreduce");
}
static void busy_bcast(void) {
    int root = (long)stamp % size;
    if (size - 1 - rank == root) mark(out, count(), stamp);
    MPI_Bcast(out, count(), item, root, own);
    require(marked(out, count(), stamp), "bcast");
}
static void busy_barrier(void) { MPI_Barrier(own); }

static void busy(void) {
    static const long LENGTHS[] = {16, 600, 6000, 0};
    MPI_Request late;
    int early = 1, wanted;
    MPI_Comm_split(WORLD, 0, -rank, &own);
    MPI_Type_contiguous(1, MPI_DOUBLE, &item);
    MPI_Type_commit(&item);
    MPI_Irecv(&wanted, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, &late);
    MPI_Send(&early, 1, MPI_INT, next, 8, WORLD);
    sweep("sendrecv", LENGTHS, busy_sendrecv, 1);
    sweep("waitall", LENGTHS, by_waitall, 1);
    sweep("allreduce", LENGTHS, busy_allreduce, 1);
    sweep("bcast", LENGTHS, busy_bcast, 1);
    measure("barrier", 0, busy_barrier, 1);
    MPI_Send(&early, 1, MPI_INT, next, 7, WORLD);
    MPI_Recv(&early, 1, MPI_INT, previous, 8, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&late, MPI_STATUS_IGNORE);
}

/* Threads of one rank, each with a communicator of its own. A case's time is for one message of each thread. */

enum { MOST_THREADS = 4 };
static MPI_Comm comms[MOST_THREADS];
static int thread_count;
static int rounds; /* enough to hide the cost of starting threads */

static void *exchange(void *argument) {
    long thread = (long)argument, n = count();
    double *from = in + thread * (LARGEST / MOST_THREADS / sizeof(double)), *to = out + (from - in);
    MPI_Request mine[WINDOW];
    MPI_Status theirs[WINDOW];
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < WINDOW / 2; i++) MPI_Irecv(to + i * n, n, MPI_DOUBLE, previous, 0, comms[thread], &mine[i]);
        for (int i = 0; i < WINDOW / 2; i++) {
            from[i * n] = stamp + round;
            MPI_Isend(from + i * n, n, MPI_DOUBLE, next, 0, comms[thread], &mine[WINDOW / 2 + i]);
        }
        MPI_Waitall(WINDOW, mine, theirs);
        require(to[(WINDOW / 2 - 1) * n] == stamp + round, "threads");
    }
    return NULL;
}
static void in_threads(void) {
    pthread_t others[MOST_THREADS];
    for (long t = 1; t < thread_count; t++) pthread_create(&others[t], NULL, exchange, (void *)t);
    exchange(0);
    for (int t = 1; t < thread_count; t++) pthread_join(others[t], NULL);
}

static void threads(void) {
    rounds = size == 1 ? 400 : 40;
    for (int t = 0; t < MOST_THREADS; t++) MPI_Comm_dup(WORLD, &comms[t]);
    for (thread_count = 1; thread_count <= MOST_THREADS; thread_count *= 2) {
        char name[32];
        snprintf(name, sizeof name, "%d_threads", thread_count);
        measure(name, 8, in_threads, rounds * WINDOW / 2);
        measure(name, 8000, in_threads, rounds * WINDOW / 2);
    }
}

/* Ranks start an operation and stay outside MPI, as while a GPU computes. The time is that left inside MPI. */

enum { WARM_UPS = 2, AWAY_NANOSECONDS = 40000000 };

typedef struct {
    int requests;
    double result; /* what `out` must be marked with in the end */
} Started;

static double seconds_inside(const char *name, Started (*start)(void)) {
    stamp++;
    mark(in, count(), stamp + rank);
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    Started started = start();
    seconds += MPI_Wtime();
    nanosleep(&(struct timespec){.tv_nsec = AWAY_NANOSECONDS}, NULL);
    seconds -= MPI_Wtime();
    MPI_Waitall(started.requests, requests, statuses);
    seconds += MPI_Wtime();
    require(marked(out, count(), started.result), name);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static void measure_inside(const char *name, long case_bytes, Started (*start)(void)) {
    double seconds[BATCHES];
    bytes = case_bytes;
    for (int i = 0; i < WARM_UPS; i++) seconds_inside(name, start);
    for (int i = 0; i < BATCHES; i++) seconds[i] = seconds_inside(name, start);
    report(name, median(seconds), NO_HOP);
}

static Started start_swap(void) {
    MPI_Irecv(out, count(), MPI_DOUBLE, previous, 0, WORLD, &requests[0]);
    MPI_Isend(in, count(), MPI_DOUBLE, next, 0, WORLD, &requests[1]);
    return (Started){2, stamp + previous};
}
static Started start_allreduce(void) {
    MPI_Iallreduce(in, out, count(), MPI_DOUBLE, MPI_SUM, WORLD, requests);
    return (Started){1, sum_of_stamps()};
}

static void progress(void) {
    for (long length = 1 << 20; length <= 8 << 20; length *= 8) {
        measure_inside("swap", length, start_swap);
        measure_inside("iallreduce", length, start_allreduce);
    }
}

/* The collectives that the classic benchmarks leave out. */

enum { MOST_RANKS = 512, LONGEST_BLOCK = 400000 };
static int counts[MOST_RANKS], starts[MOST_RANKS];

static void lay_out(void) {
    for (int r = 0; r < size; r++) counts[r] = count(), starts[r] = r * (count() + 1);
}
static void alltoallv(void) {
    lay_out();
    for (int r = 0; r < size; r++) mark(in + starts[r], count(), stamp + rank);
    MPI_Alltoallv(in, counts, starts, MPI_DOUBLE, out, counts, starts, MPI_DOUBLE, WORLD);
    for (int r = 0; r < size; r++) require(marked(out + starts[r], count(), stamp + r), "alltoallv");
}
static void allgatherv(void) {
    lay_out();
    mark(in, count(), stamp + rank);
    MPI_Allgatherv(in, count(), MPI_DOUBLE, out, counts, starts, MPI_DOUBLE, WORLD);
    for (int r = 0; r < size; r++) require(marked(out + starts[r], count(), stamp + r), "allgatherv");
}
static void reduce_scatter(void) {
    for (long r = 0; r < size; r++) mark(in + r * count(), count(), stamp + rank);
    MPI_Reduce_scatter_block(in, out, count(), MPI_DOUBLE, MPI_SUM, WORLD);
    require(marked(out, count(), sum_of_stamps()), "reduce_scatter");
}
static void scan(void) {
    mark(in, count(), stamp);
    MPI_Scan(in, out, count(), MPI_DOUBLE, MPI_SUM, WORLD);
    require(marked(out, count(), stamp * (rank + 1)), "scan");
    MPI_Barrier(WORLD);
}
static void ibcast(void) {
    int root = (long)stamp % size;
    if (rank == root) mark(out, count(), stamp);
    MPI_Ibcast(out, count(), MPI_DOUBLE, root, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    require(marked(out, count(), stamp), "ibcast");
}
static void iallreduce(void) {
    mark(in, count(), stamp + rank);
    MPI_Iallreduce(in, out, count(), MPI_DOUBLE, MPI_SUM, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    require(marked(out, count(), sum_of_stamps()), "iallreduce");
}
/* A sparse exchange whose receivers do not know their senders (Hoefler et al., PPoPP 2010). */
static void sparse(void) {
    int tag = (long)stamp & 1, sent = 0, done = 0, got = 0;
    mark(in, count(), stamp);
    MPI_Issend(in, count(), MPI_DOUBLE, next, tag, WORLD, &requests[0]);
    while (!done) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, statuses);
        if (found) MPI_Recv(out, count(), MPI_DOUBLE, statuses->MPI_SOURCE, tag, WORLD, MPI_STATUS_IGNORE), got++;
        if (sent) MPI_Test(&requests[1], &done, MPI_STATUS_IGNORE);
        else if (MPI_Test(&requests[0], &sent, MPI_STATUS_IGNORE), sent) MPI_Ibarrier(WORLD, &requests[1]);
    }
    require(got == 1 && marked(out, count(), stamp), "sparse");
}

static void irregular(void) {
    static const long LENGTHS[] = {24, 3000, LONGEST_BLOCK, 0};
    require(size <= MOST_RANKS, "the number of ranks");
    sweep("alltoallv", LENGTHS, alltoallv, 1);
    sweep("allgatherv", LENGTHS, allgatherv, 1);
    sweep("reduce_scatter", LENGTHS, reduce_scatter, 1);
    sweep("scan", LENGTHS, scan, 1);
    sweep("ibcast", LENGTHS, ibcast, 1);
    sweep("iallreduce", LENGTHS, iallreduce, 1);
    measure("sparse", 240, sparse, 1);
}

/* Windows over the program's own memory, as Global Arrays and coarrays make them. */

static MPI_Win window;
static void put(void) {
    MPI_Put(in, count(), MPI_DOUBLE, next, 1, count(), MPI_DOUBLE, window);
    MPI_Win_flush(next, window);
}
static void put_many(void) {
    for (int i = 0; i < WINDOW; i++) MPI_Put(in + i, 1, MPI_DOUBLE, next, 1 + 16 * i, 1, MPI_DOUBLE, window);
    MPI_Win_flush(next, window);
}
static void put_and_get(void) {
    double *back = in + count();
    mark(in, count(), stamp);
    put();
    MPI_Get(back, count(), MPI_DOUBLE, next, 1, count(), MPI_DOUBLE, window);
    MPI_Win_flush(next, window);
    require(marked(back, count(), stamp), "put_and_get");
}
static void accumulate(void) {
    MPI_Accumulate(in, count(), MPI_DOUBLE, next, 1, count(), MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_flush(next, window);
}
static void counter(void) {
    static long expected;
    long one = 1, old;
    MPI_Fetch_and_op(&one, &old, MPI_LONG, next, 0, MPI_SUM, window);
    MPI_Win_flush(next, window);
    require(old == expected++, "counter");
}
static void fenced(void) {
    mark(in, count(), stamp);
    MPI_Put(in, count(), MPI_DOUBLE, next, 1, count(), MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    require(marked(out + 1, count(), stamp), "fenced");
    MPI_Win_fence(0, window);
}

static void windows(void) {
    static const long LENGTHS[] = {8, 4000, 400000, 0};
    out[0] = 0;
    MPI_Win_create(out, 1 << 20, sizeof *out, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    sweep("put_and_get", LENGTHS, put_and_get, 1);
    sweep("accumulate", LENGTHS, accumulate, 1);
    measure("put_many", 8, put_many, WINDOW);
    measure("counter", 8, counter, 1);
    MPI_Win_unlock_all(window);
    MPI_Win_fence(0, window);
    sweep("fenced", LENGTHS, fenced, 1);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    static const Group groups[] = {
        {"halo", halo, LARGEST, .fewest_ranks = 2},
        {"busy", busy, LARGEST, .fewest_ranks = 2, .is_threaded = 1},
        {"threads", threads, LARGEST, .fewest_ranks = 1, .is_threaded = 1, .has_no_hop = 1},
        {"progress", progress, LARGEST, .fewest_ranks = 2, .has_no_hop = 1},
        {"irregular", irregular, .buffer_bytes_per_rank = LONGEST_BLOCK + sizeof(double), .fewest_ranks = 2},
        {"window", windows, LARGEST, .fewest_ranks = 2},
        {0},
    };
    return run_group(argc, argv, groups);
}
