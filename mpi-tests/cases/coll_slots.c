// ranks: 2 3 7 50
// launch: -genv TUTTI_SLOTS_AFTER 0
// The collectives that go through shared-memory slots, at the lengths where their paths change: from moving
// roots, in place, with gaps, and with an operation that does not commute.
#include "check.h"

enum { HOLE = 0x77 };
static int stride; /* 2 for a type with gaps */
static MPI_Datatype type;

static uint32_t value(int r, long i) { return (r + 1) * 2654435761u + i * 40503; }

/* Composes the maps x -> a x + b that the halves of each word hold: associative, but not commutative. */
static uint32_t compose(uint32_t f, uint32_t g) {
    return ((f >> 16 | 1) * (g >> 16 | 1)) << 16 | (((f >> 16 | 1) * (g & 0xffff) + (f & 0xffff)) & 0xffff);
}

static void compose_all(void *in, void *inout, int *n, MPI_Datatype *unused) {
    uint32_t *left = in, *right = inout;
    for (long i = 0; i < (long)*n * stride; i += stride) right[i] = compose(left[i], right[i]);
}

static uint32_t *vector(long n, int of_rank) {
    uint32_t *v = malloc((n * stride + 1) * sizeof *v);
    for (long i = 0; i <= n * stride; i++) v[i] = of_rank < 0 || i % stride || i == n * stride ? HOLE : value(of_rank, i / stride);
    return v;
}

#define EXPECT(what, v, n, expected)                                                                         \
    do {                                                                                                     \
        long wrong = v[(n) * stride] != HOLE;                                                                \
        for (long i = 0; i < (n); i++) wrong += v[i * stride] != (expected) || (stride > 1 && v[2 * i + 1] != HOLE); \
        CHECK(!wrong, "%s of %ld items, stride %d: %ld wrong", what, (long)(n), stride, wrong);              \
    } while (0)

static uint32_t reduced(long i, int composed) {
    uint32_t total = value(0, i);
    for (int r = 1; r < size; r++) total = composed ? compose(total, value(r, i)) : total + value(r, i);
    return total;
}

static void reductions(int n, int root, int in_place, MPI_Op op) {
    uint32_t *in = vector(n, rank), *all = vector(n, in_place ? rank : -1), *one = vector(n, in_place ? rank : -1);
    OK(MPI_Allreduce(in_place ? MPI_IN_PLACE : in, all, n, type, op, WORLD));
    OK(MPI_Reduce(in_place && rank == root ? MPI_IN_PLACE : in, one, n, type, op, root, WORLD));
    if (rank == root) EXPECT("reduce", one, n, reduced(i, op != MPI_SUM));
    OK(MPI_Bcast(one, n, type, root, WORLD));
    EXPECT("allreduce or bcast", all, n, one[i * stride]);
    EXPECT("the input", in, n, value(rank, i));
    free(in), free(all), free(one);
}

static void exchanges(int n, int in_place) {
    long total = (long)n * size;
    uint32_t *in = vector(total, rank), *out = vector(total, -1);
    for (long i = 0; in_place && i < n; i++) out[((long)rank * n + i) * stride] = value(rank, i);
    OK(MPI_Allgather(in_place ? MPI_IN_PLACE : in, n, type, out, n, type, WORLD));
    EXPECT("allgather", out, total, value(i / n, i % n));
    free(out);
    out = vector(total, in_place ? rank : -1);
    OK(MPI_Alltoall(in_place ? MPI_IN_PLACE : in, n, type, out, n, type, WORLD));
    EXPECT("alltoall", out, total, value(i / n, (long)rank * n + i % n));
    free(in), free(out);
}

static void gather_and_scatter(int n, int root, int in_place) {
    long total = (long)n * size;
    int is_in_place = in_place && rank == root;
    uint32_t *own = vector(n, rank), *all = rank == root ? vector(total, -1) : NULL, *back = vector(n, -1);
    for (long i = 0; is_in_place && i < n; i++) all[((long)rank * n + i) * stride] = value(rank, i);
    OK(MPI_Gather(is_in_place ? MPI_IN_PLACE : own, n, type, all, n, type, root, WORLD));
    OK(MPI_Scatter(all, n, type, is_in_place ? MPI_IN_PLACE : back, n, type, root, WORLD));
    if (all) EXPECT("gather", all, total, value(i / n, i % n));
    EXPECT("scatter", back, n, is_in_place ? HOLE : value(rank, i));
    free(own), free(all), free(back);
}

/* A wrong length is an error on the ranks that have it, and the next call is not disturbed. */
static void disagreement(void) {
    int data[3] = {rank, rank, -1}, class = class_of(MPI_Bcast(data, rank == 1 ? 1 : 2, MPI_INT, 0, WORLD));
    CHECK(class == (rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS) && data[1] == (rank == 1), "class %d", class);
    int all[2 * size];
    for (int culprit = 0; culprit < 2; culprit++) {
        class = class_of(MPI_Gather(data, rank == culprit ? 3 : 2, MPI_INT, all, 2, MPI_INT, 0, WORLD));
        CHECK(class == (rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "gather: class %d", class);
        for (int i = 0; i < 2 * size; i++) all[i] = i;
        data[1] = -1;
        class = class_of(MPI_Scatter(all, 2, MPI_INT, data, rank == culprit ? 1 : 2, MPI_INT, 0, WORLD));
        CHECK(rank == culprit ? class == MPI_ERR_TRUNCATE && data[1] == -1 : !class && data[1] == 2 * rank + 1,
              "scatter: class %d", class);
    }
}

int main(void) {
    start();
    const int lengths[] = {0, 1, 12, 13, 512, 513, 1023, 1025, 8193, 16385, 65537, 300007};
    MPI_Op composition;
    MPI_Datatype spaced, duplicate;
    MPI_Type_dup(MPI_UINT32_T, &duplicate);
    MPI_Op_create(compose_all, 0, &composition);
    MPI_Type_create_resized(MPI_UINT32_T, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    for (int k = 0, root = 0; k < (size > 8 ? 10 : 12); k++)
        for (int variant = 0; variant < 6; variant++, root = (root + 5) % size) {
            stride = variant / 2 == 1 ? 2 : 1;
            /* A derived type keeps its rank off the short paths that the others take. */
            type = stride == 2 ? spaced : variant > 3 && rank % 2 ? duplicate : MPI_UINT32_T;
            reductions(lengths[k], root, variant % 2, composition);
            if (stride == 1) reductions(lengths[k], size - 1 - root, variant % 2, MPI_SUM);
            if ((long)lengths[k] * size < 700000) exchanges(lengths[k], variant % 2);
            if ((long)lengths[k] * size < 700000) gather_and_scatter(lengths[k], root, variant % 2);
            OK(MPI_Barrier(WORLD));
        }
    disagreement();
    /* A root may run ahead of its readers only as far as there are slots. */
    for (int i = 0, x; i < 200; i++) {
        x = rank ? -1 : i;
        OK(MPI_Bcast(&x, 1, MPI_INT, 0, WORLD));
        CHECK(x == i, "broadcast %d gave %d", i, x);
    }
    MPI_Type_free(&spaced), MPI_Type_free(&duplicate);
    MPI_Op_free(&composition);
    return finish(WORLD, "coll_slots");
}
