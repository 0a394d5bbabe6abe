// Times MPI on device memory beside the plain way, which copies to pinned host memory, calls MPI there and copies
// back. Messages go between ranks 0 and 1, and their time is one way. Every result is checked.
// Arg: the greatest size in bytes, or `device` to name the GPU and stop.
#include "driver.h"
#include <mpi.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { KIB = 1 << 10, MIB = 1 << 20, BATCHES = 3 };

static const double BATCH_SECONDS = 0.02;

typedef enum { MESSAGE, ROWS, INDEXED, ALLREDUCE, BCAST, ALLTOALL } Pattern;

/* Lengths count floats. */
typedef struct {
    Pattern pattern;
    long n, span, row;
    MPI_Datatype type;
    int count;
    char *is_data; /* For each float of the span, if there are gaps. */
} Case;

static int rank, size;
static float *out, *in, *host_out, *host_in;

/* Small integers, whose sums are exact. None is 0, which a gap holds. */
static float value(int owner, long i) { return 1 + owner + ((unsigned)i * 2654435761u >> 20); }

static void download(float *to, const float *from, long n) { CU(cuMemcpyDtoH_v2(to, from, n * sizeof *to)); }

static void upload(float *to, const float *from, long n) { CU(cuMemcpyHtoD_v2(to, from, n * sizeof *to)); }

static void copy_rows(const Case *c, int is_upload) {
    size_t width = c->row * sizeof(float);
    Side2D device = {.memory_type = CU_MEMORYTYPE_DEVICE, .device = is_upload ? in : out, .pitch = 2 * width};
    Side2D host = {.memory_type = CU_MEMORYTYPE_HOST, .host = is_upload ? host_in : host_out, .pitch = width};
    CU(cuMemcpy2D_v2(&(Copy2D){is_upload ? host : device, is_upload ? device : host, width, c->n / c->row}));
}

static void send_one(const Case *c, int is_plain) {
    if (!is_plain) MPI_Send(out, c->count, c->type, !rank, 0, WORLD);
    else if (c->pattern == ROWS) copy_rows(c, 0), MPI_Send(host_out, c->n, MPI_FLOAT, !rank, 0, WORLD);
    else download(host_out, out, c->span), MPI_Send(host_out, c->count, c->type, !rank, 0, WORLD);
}

static void receive_one(const Case *c, int is_plain) {
    if (!is_plain) MPI_Recv(in, c->count, c->type, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    else if (c->pattern == ROWS)
        MPI_Recv(host_in, c->n, MPI_FLOAT, !rank, 0, WORLD, MPI_STATUS_IGNORE), copy_rows(c, 1);
    else {
        if (c->pattern == INDEXED) download(host_in, in, c->span); /* The gaps must survive. */
        MPI_Recv(host_in, c->count, c->type, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        upload(in, host_in, c->span);
    }
}

static void collective(const Case *c, int is_plain) {
    float *from = is_plain ? host_out : out, *to = is_plain ? host_in : in;
    if (is_plain && (c->pattern != BCAST || rank == 0)) download(host_out, out, c->span);
    if (c->pattern == ALLREDUCE) MPI_Allreduce(from, to, c->n, MPI_FLOAT, MPI_SUM, WORLD);
    if (c->pattern == BCAST) MPI_Bcast(rank ? to : from, c->n, MPI_FLOAT, 0, WORLD);
    if (c->pattern == ALLTOALL) MPI_Alltoall(from, c->n / size, MPI_FLOAT, to, c->n / size, MPI_FLOAT, WORLD);
    if (is_plain && (c->pattern != BCAST || rank != 0)) upload(in, host_in, c->span);
    /* Otherwise the root would run ahead, and this would time a stream of broadcasts. */
    if (c->pattern == BCAST) MPI_Barrier(WORLD);
}

static float expected(const Case *c, long i) {
    if (c->pattern == ALLREDUCE) return size * value(0, i) + size * (size - 1) / 2;
    if (c->pattern == BCAST) return rank ? value(0, i) : 0;
    if (c->pattern == ALLTOALL) return value(i / (c->n / size), rank * (c->n / size) + i % (c->n / size));
    return rank > 1 || (c->is_data && !c->is_data[i]) ? 0 : value(!rank, i);
}

/* The slowest rank's seconds for one call. */
static double batch(const Case *c, int is_plain, int repeats) {
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (int i = 0; i < repeats; i++)
        if (c->pattern >= ALLREDUCE) collective(c, is_plain);
        else if (rank == 0) send_one(c, is_plain), receive_one(c, is_plain);
        else if (rank == 1) receive_one(c, is_plain), send_one(c, is_plain);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds / repeats;
}

static double best_time(const Case *c, int is_plain, const char *name) {
    CU(cuMemsetD32_v2(in, 0, c->span));
    CU(cuCtxSynchronize());
    batch(c, is_plain, 1);
    double best = batch(c, is_plain, 1);
    int repeats = 1 + BATCH_SECONDS / (best + 1e-5);
    for (int i = 0; i < BATCHES && best < 10 * BATCH_SECONDS; i++) {
        double seconds = batch(c, is_plain, repeats);
        if (i == 0 || seconds < best) best = seconds;
    }
    download(host_in, in, c->span);
    for (long i = 0; i < c->span; i++)
        if (host_in[i] != expected(c, i)) {
            fprintf(stderr, "rank %d: %s of %ld floats%s: float %ld is %g, not %g\n", rank, name, c->n,
                    is_plain ? ", the plain way" : "", i, host_in[i], expected(c, i));
            MPI_Abort(WORLD, 1);
        }
    return c->pattern >= ALLREDUCE ? best : best / 2;
}

static void add_gaps(Case *c) {
    int *lengths = malloc(c->n * sizeof(int)), *places = malloc(c->n * sizeof(int)), runs = 0;
    c->is_data = calloc(2, c->n), c->span = 0, c->count = 1;
    for (long left = c->n, noise = 1; left; left -= lengths[runs++]) {
        noise = noise * 48271 % 2147483647;
        long length = c->row ? c->row : 1 + noise % 32;
        lengths[runs] = length = length < left ? length : left, places[runs] = c->span;
        memset(c->is_data + c->span, 1, length);
        c->span += length + (c->row ? c->row : 1 + noise / 32 % length);
    }
    if (c->row) MPI_Type_vector(runs, c->row, 2 * c->row, MPI_FLOAT, &c->type);
    else MPI_Type_indexed(runs, lengths, places, MPI_FLOAT, &c->type);
    MPI_Type_commit(&c->type);
    free(lengths), free(places);
}

static void measure(const char *name, Pattern pattern, long bytes, long row_bytes) {
    long n = bytes / sizeof(float);
    if (pattern == ALLTOALL) n = n < size ? size : n / size * size;
    Case c = {pattern, n, n, row_bytes / sizeof(float), MPI_FLOAT, n};
    if (pattern == ROWS || pattern == INDEXED) add_gaps(&c);
    double direct = best_time(&c, 0, name), plain = best_time(&c, 1, name);
    if (rank == 0)
        printf("%-16s %10ld B  device %10.1f us %7.2f GB/s  plain %10.1f us  ratio %5.2f\n", name, n * sizeof(float),
               direct * 1e6, n * sizeof(float) / direct / 1e9, plain * 1e6, direct / plain);
    fflush(stdout);
    if (c.is_data) MPI_Type_free(&c.type), free(c.is_data);
}

static double host_ping_pong(void) {
    enum { TRIPS = 2000 };
    double best = 1e9;
    for (int round = 0; round < 20 && rank < 2; round++) {
        double seconds = -MPI_Wtime();
        long long ball = 0;
        for (int i = 0; i < 2 * TRIPS; i++)
            if (i % 2 == rank) ball++, MPI_Send(&ball, 1, MPI_LONG_LONG, !rank, 1, WORLD);
            else MPI_Recv(&ball, 1, MPI_LONG_LONG, !rank, 1, WORLD, MPI_STATUS_IGNORE);
        seconds += MPI_Wtime();
        if (ball != 2 * TRIPS) fprintf(stderr, "the host ping-pong counted %lld\n", ball), MPI_Abort(WORLD, 1);
        if (seconds < best) best = seconds;
    }
    return best / (2 * TRIPS);
}

static void open_device(long floats) {
    int devices, device;
    CUcontext context;
    start_driver();
    CU(cuDeviceGetCount(&devices));
    CU(cuDeviceGet(&device, rank % devices));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
    CU(cuMemAlloc_v2((void **)&out, floats * sizeof(float)));
    CU(cuMemAlloc_v2((void **)&in, floats * sizeof(float)));
    CU(cuMemAllocHost_v2((void **)&host_out, floats * sizeof(float)));
    CU(cuMemAllocHost_v2((void **)&host_in, floats * sizeof(float)));
    for (long i = 0; i < floats; i++) host_out[i] = value(rank, i);
    upload(out, host_out, floats);
}

int main(int argc, char **argv) {
    static const long message_sizes[] = {8,   256,     4 * KIB,  16 * KIB, 64 * KIB, 256 * KIB,
                                         MIB, 4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB};
    static const long gapped_sizes[] = {16 * KIB, MIB, 8 * MIB}, collective_sizes[] = {8, 64 * KIB, 4 * MIB, 64 * MIB};
    if (argc > 1 && !strcmp(argv[1], "device")) return start_driver(), puts(device_name()), 0;
    long most = argc > 1 ? atol(argv[1]) : 256 * MIB;
    MPI_Init(NULL, NULL), MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    if (size < 2 || most < 8) fprintf(stderr, "this needs 2 ranks or more, and 8 bytes or more\n"), MPI_Abort(WORLD, 2);
    double before = host_ping_pong();
    open_device(most / sizeof(float) + size);
    double after = host_ping_pong();
    if (rank == 0) {
        printf("%d ranks on %s; a ratio is device over plain\n", size, device_name());
        printf("%-16s %10d B  without the driver %.3f us  with it %.3f us  ratio %5.2f\n", "host ping-pong", 8,
               before * 1e6, after * 1e6, after / before);
    }
#define EACH_SIZE(sizes, limit, name, pattern, row_bytes)                                                              \
    for (int i = 0; i < COUNT(sizes) && sizes[i] <= limit; i++) measure(name, pattern, sizes[i], row_bytes)
    EACH_SIZE(message_sizes, most, "message", MESSAGE, 0);
    EACH_SIZE(gapped_sizes, most / 2, "8-byte rows", ROWS, 8);
    EACH_SIZE(gapped_sizes, most / 2, "512-byte rows", ROWS, 512);
    EACH_SIZE(gapped_sizes, most / 2, "indexed", INDEXED, 0);
    EACH_SIZE(collective_sizes, most, "allreduce", ALLREDUCE, 0);
    EACH_SIZE(collective_sizes, most, "bcast", BCAST, 0);
    EACH_SIZE(collective_sizes, most, "alltoall", ALLTOALL, 0);
    return MPI_Finalize();
}
