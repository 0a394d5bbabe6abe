/* Times cases and checks their results, for probe.c and patterns.c.
 *
 * Prints "NAME MICROSECONDS HOP" per case: the median of BATCHES batches, each
 * timed on its slowest rank, and the microseconds that one cache line took from
 * rank 0 to rank 1 meanwhile. A wrong result aborts the job. */
#include "hop.h"
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 7, WINDOW = 64, LARGEST = 16 << 20 };
static const double BATCH_SECONDS = 0.008;

static int size;
static int next, previous; /* this rank's neighbours on a ring */
static long bytes;         /* the current case's message or block size */
static double stamp;       /* differs in every call, so that stale data is caught */
static double *in, *out;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: wrong result in %s at %ld bytes\n", rank, what, bytes);
    MPI_Abort(WORLD, 1);
}

static int count(void) { return (int)(bytes / sizeof(double)); }
static void mark(double *v, long n, double value) { v[0] = v[n / 2] = v[n - 1] = value; }
static int marked(const double *v, long n, double value) {
    return v[0] == value && v[n / 2] == value && v[n - 1] == value;
}
static double sum_of_stamps(void) { return size * stamp + size * (size - 1) / 2; }

static double batch(void (*step)(void), long calls) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (long i = 0; i < calls; i++) {
        stamp++;
        step();
    }
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double samples[BATCHES]) {
    qsort(samples, BATCHES, sizeof *samples, ascending);
    return samples[BATCHES / 2];
}

static void report(const char *name, double seconds, double hop_micros) {
    if (rank != 0) return;
    printf(bytes ? "%s/%ld" : "%s", name, bytes);
    printf(" %.4f %.4f\n", seconds * 1e6, hop_micros);
    fflush(stdout);
}

/* `per_call` is the number of operations that one call of `step` stands for. */
static void measure(const char *name, long case_bytes, void (*step)(void), int per_call) {
    bytes = case_bytes;
    long calls = 1;
    batch(step, calls);
    while (batch(step, calls) < BATCH_SECONDS) calls *= 2;
    double seconds[BATCHES], hops[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        seconds[i] = batch(step, calls);
        hops[i] = hop();
    }
    report(name, median(seconds) / calls / per_call, median(hops));
}

/* `lengths` ends with 0. */
static void sweep(const char *name, const long *lengths, void (*step)(void), int per_call) {
    for (; *lengths; lengths++) measure(name, *lengths, step, per_call);
}

typedef struct {
    const char *name;
    void (*run)(void);
    long buffer_bytes, buffer_bytes_per_rank; /* their sum is the length of `in`, and of `out` */
    int fewest_ranks;
    int is_threaded;
    int has_no_hop; /* timing the hop spins, which needs a core for each of two ranks */
} Group;

/* Runs the group that the argument names. `groups` ends with one that has no name. */
static int run_group(int argc, char **argv, const Group *groups) {
    const Group *group = groups;
    while (group->name && (argc != 2 || strcmp(argv[1], group->name))) group++;
    if (!group->name) {
        fprintf(stderr, "usage: %s GROUP, where GROUP is one of:", argv[0]);
        for (group = groups; group->name; group++) fprintf(stderr, " %s", group->name);
        fprintf(stderr, "\n");
        return 2;
    }
    int level = MPI_THREAD_MULTIPLE;
    if (group->is_threaded) MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    else MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    require(level == MPI_THREAD_MULTIPLE, "MPI_Init_thread");
    if (size < group->fewest_ranks) {
        fprintf(stderr, "%s needs at least %d ranks\n", group->name, group->fewest_ranks);
        return MPI_Abort(WORLD, 2);
    }
    long n = (group->buffer_bytes + group->buffer_bytes_per_rank * size) / sizeof(double);
    in = malloc(n * sizeof *in);
    out = malloc(n * sizeof *out);
    require(in && out, "malloc");
    for (long i = 0; i < n; i++) in[i] = out[i] = i + rank;
    if (!group->has_no_hop) share_line();
    group->run();
    return MPI_Finalize();
}
