/* Datatypes, with a model in units of one element. */

enum { CONTIGUOUS, VECTOR, HVECTOR, INDEXED, INDEXED_BLOCK, SUBARRAY, RESIZED, STRUCT };

typedef struct {
    MPI_Datatype t;
    long n, lb, ub, *at;
    int named;
} Type;

static MPI_Datatype basic(int width) { return width == 1 ? MPI_UINT8_T : width == 4 ? MPI_UINT32_T : MPI_UINT64_T; }

static int any_width(u64 *r) { return (int[]){1, 4, 8, 8}[below(r, 4)]; }

static void drop(Type *t) {
    if (!t->named) MPI_Type_free(&t->t);
    free(t->at);
}

static long divisor(u64 *r, long n) {
    long d = 1 + below(r, n < 64 ? n : 64);
    while (n % d) d--;
    return below(r, 2) ? d : n / d;
}

static void append(Type *to, const Type *of, long shift) {
    if (!to->n || of->lb + shift < to->lb) to->lb = of->lb + shift;
    if (!to->n || of->ub + shift > to->ub) to->ub = of->ub + shift;
    for (long i = 0; i < of->n; i++) to->at[to->n++] = of->at[i] + shift;
}

static void resize(Type *t, int w) {
    MPI_Datatype old = t->t;
    MPI_Type_create_resized(old, t->lb * w, (t->ub - t->lb) * w, &t->t);
    MPI_Type_free(&old);
}

/* A type of exactly n > 0 elements, none of which overlap. */
static Type make(u64 *r, long n, int w, int depth) {
    Type t = {.at = malloc(n * sizeof(long))}, c;
    if (n == 1 && (!depth || below(r, 2))) return t.t = basic(w), t.n = t.ub = t.named = 1, t.at[0] = 0, t;
    int kind = depth ? below(r, 8) : CONTIGUOUS;
    if (kind == STRUCT && n > 1) {
        long first = 1 + below(r, n - 1), gap = below(r, 4);
        Type a = make(r, first, w, depth - 1), b = make(r, n - first, w, depth - 1);
        long shift = below(r, 2) ? a.ub - b.lb + gap : a.lb - b.ub - gap;
        MPI_Type_create_struct(3, (int[]){1, 0, 1}, (MPI_Aint[]){0, 0, shift * w}, (MPI_Datatype[]){a.t, a.t, b.t},
                               &t.t);
        append(&t, &a, 0), append(&t, &b, shift), resize(&t, w), drop(&a), drop(&b);
        return t;
    }
    long copies = depth ? divisor(r, n) : n;
    c = make(r, n / copies, w, depth ? depth - 1 : 0);
    long e = c.ub - c.lb, run = divisor(r, copies), runs = copies / run;
    if (kind == VECTOR || kind == HVECTOR) {
        long stride = kind == VECTOR ? (run + below(r, 2)) * e : run * e + below(r, 3);
        if (!below(r, 4) && stride * w > 1) stride = -stride; /* Open MPI misreads a stride of -1 byte */
        if (kind == VECTOR) MPI_Type_vector(runs, run, stride / e, c.t, &t.t);
        else MPI_Type_create_hvector(runs, run, stride * w, c.t, &t.t);
        for (long i = 0; i < copies; i++) append(&t, &c, i / run * stride + i % run * e);
    } else if (kind == INDEXED || kind == INDEXED_BLOCK) {
        int k = kind == INDEXED_BLOCK && runs <= 3000 ? runs : 1 + below(r, copies < 200 ? copies : 200);
        int even = kind == INDEXED_BLOCK && k == runs, len[k], at[k], order[k], next = -below(r, 3);
        for (long i = 0, left = copies; i < k; left -= len[i++])
            len[i] = even ? run : i == k - 1 ? left : below(r, 2 * left / (k - i) + 1);
        shuffle(r, order, k);
        for (int i = 0, sorted = below(r, 2); i < k; i++) {
            int j = sorted ? i : order[i];
            at[j] = next, next += len[j] + below(r, 2);
        }
        if (even) MPI_Type_create_indexed_block(k, run, at, c.t, &t.t);
        else MPI_Type_indexed(k, len, at, c.t, &t.t);
        for (int i = 0; i < k; i++)
            for (long j = 0; j < len[i]; j++) append(&t, &c, (at[i] + j) * e);
        resize(&t, w);
    } else if (kind == SUBARRAY && c.lb == 0) {
        int row = below(r, 2), column = below(r, 2), rows = runs + row, columns = run + column + below(r, 2);
        MPI_Type_create_subarray(2, (int[]){rows, columns}, (int[]){runs, run}, (int[]){row, column}, MPI_ORDER_C, c.t,
                                 &t.t);
        for (long i = 0; i < copies; i++) append(&t, &c, ((row + i / run) * columns + column + i % run) * e);
        t.lb = 0, t.ub = (long)rows * columns * e;
    } else {
        MPI_Type_contiguous(copies, c.t, &t.t);
        for (long i = 0; i < copies; i++) append(&t, &c, i * e);
        if (kind == RESIZED) t.lb -= below(r, 3), t.ub += below(r, 3), resize(&t, w);
    }
    drop(&c);
    return t;
}

/* A committed type whose number of elements divides n. */
static Type dividing(u64 *r, long n, int w) {
    int plain = without & TYPES || !n || below(r, 5) < 2;
    Type t = make(r, plain ? 1 : divisor(r, n), w, plain ? 0 : 1 + below(r, 3));
    MPI_Aint lb, extent;
    if (!t.named) MPI_Type_commit(&t.t);
    MPI_Type_get_extent(t.t, &lb, &extent);
    CHECK(lb == t.lb * w && extent == (t.ub - t.lb) * w, "bounds %ld+%ld, want %ld..%ld", (long)lb, (long)extent,
          t.lb * w, t.ub * w);
    return t;
}
