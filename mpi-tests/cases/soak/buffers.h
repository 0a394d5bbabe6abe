/* Buffers, each beside the image that it must have in the end. */

typedef struct {
    Type type;
    int w, special;
    long bytes, origin;
    char *is, *want, *p;
    Block *block; /* If there is one, MPI is given that, and `is` is the host's copy of it. */
} Buffer;

/* Null for the host's own memory. It draws nothing from the stream, so a seed has the same plan with a GPU. */
static Block *any_block(u64 r, long bytes) {
    static const Kind kinds[] = {HOST, HOST, DEVICE, DEVICE, DEVICE, DEVICE, DEVICE, MANAGED, STREAM_ORDERED, PINNED};
    Kind kind = kinds[mix(r, 2 + rank) % (sizeof kinds / sizeof *kinds)];
    return has_gpu && kind != HOST ? take_block(&first_gpu, kind, bytes) : NULL;
}

static void upload(Buffer *b) {
    if (b->block) transfer(b->block, b->block->start, b->is, b->bytes);
}

static void download(Buffer *b) {
    if (b->block) transfer(b->block, b->is, b->block->start, b->bytes);
}

static Buffer *buffer_of(u64 *r, Type t, long items, int w) {
    Buffer *b = malloc(sizeof *b);
    long pad = 8 + w * below(r, 8);
    *b = (Buffer){t, w, !below(r, 6), items * (t.ub - t.lb) * w + 2 * pad, pad - t.lb * w};
    if (b->special) MPI_Alloc_mem(b->bytes, MPI_INFO_NULL, &b->is);
    else b->is = malloc(b->bytes);
    b->want = malloc(b->bytes), b->block = any_block(*r, b->bytes);
    b->p = (b->block ? b->block->start : b->is) + b->origin;
    memset(b->is, GAP, b->bytes), memset(b->want, GAP, b->bytes), upload(b);
    return b;
}

static Buffer *buffer(u64 *r, long n, int w, int *count) {
    Type t = dividing(r, n, w);
    return buffer_of(r, t, *count = n / t.n, w);
}

static Buffer *flat(u64 *r, long n, int w) { return buffer_of(r, make(r, 1, w, 0), n, w); }

static void store(char *p, int w, u64 v) {
    w == 1 ? (void)(*p = v) : w == 4 ? (void)memcpy(p, &v, 4) : (void)memcpy(p, &v, 8);
}

static long place(const Type *t, long i) {
    return t->n == 1 ? i * (t->ub - t->lb) + t->at[0] : i / t->n * (t->ub - t->lb) + t->at[i % t->n];
}

static void set(Buffer *b, long i, u64 v, int now) {
    long at = b->origin + place(&b->type, i) * b->w;
    store(b->want + at, b->w, v);
    if (now) store(b->is + at, b->w, v);
}

static void fill(Buffer *b, long first, long n, u64 key, int now) {
    for (long i = 0; i < n; i++) set(b, first + i, item(key, i), now);
    if (now) upload(b);
}

static void verify(Buffer *b, const char *what) {
    if (!b) return;
    download(b);
    if (!memcmp(b->is, b->want, b->bytes)) return;
    long at = 0;
    while (b->is[at] == b->want[at]) at++;
    CHECK(0, "%s: byte %ld of %ld in %s memory is %02x, want %02x", what, at, b->bytes,
          kind_names[b->block ? b->block->kind : HOST], b->is[at] & 255, b->want[at] & 255);
}

static void release(Buffer *b, const char *what) {
    if (!b) return;
    verify(b, what), memset(b->is, 0x5A, b->bytes), upload(b);
    if (b->block) give_block(b->block);
    b->special ? (void)MPI_Free_mem(b->is) : free(b->is);
    drop(&b->type), free(b->want), free(b);
}
