/* A buffer of any kind has a twin in host memory, which holds what the buffer must hold. A test either writes the
 * result into the twin, or makes the same MPI call on the twins. Gaps and guard bytes hold noise, and are compared
 * too. */

enum { GUARD = 64 };

typedef struct {
    Block *block;
    long bytes, origin; /* With the guards; and where `p` lies in that. */
    char *image;
    char *p, *twin;
} Buffer;

static uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9E3779B97F4A7C15u + b;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    return x ^ x >> 31;
}

static void write_noise(char *to, long bytes, uint64_t key) {
    uint64_t word = mix(key, 0);
    for (; bytes >= 8; to += 8, bytes -= 8, word += 0x9E3779B97F4A7C15u) memcpy(to, &word, 8);
    memcpy(to, &word, bytes);
}

static void upload(const Buffer *b) { transfer(b->block, b->block->start, b->image, b->bytes); }

static void refill(const Buffer *b) {
    static _Atomic uint64_t serial;
    write_noise(b->image, b->bytes, mix(~rank, serial++));
    upload(b);
}

/* Has room from `p + lowest` for `bytes`. A `skew` misaligns it. */
static Buffer buffer_on(Gpu *gpu, Kind kind, long lowest, long bytes, int skew) {
    Buffer b = {.bytes = skew + bytes + 2 * GUARD, .origin = GUARD + skew - lowest};
    b.block = take_block(gpu, kind, b.bytes), b.image = malloc(b.bytes);
    b.p = b.block->start + b.origin, b.twin = b.image + b.origin;
    refill(&b);
    return b;
}

static Buffer buffer(Kind kind, long bytes) { return buffer_on(&first_gpu, kind, 0, bytes, 0); }

/* Starts the buffer with the bytes that `key` stands for. */
static void load(const Buffer *b, long bytes, uint64_t key) { write_noise(b->twin, bytes, key), upload(b); }

/* Takes bytes that the standard leaves undefined as they are. */
static void excuse(const Buffer *b, long from, long to) { transfer(b->block, b->twin + from, b->p + from, to - from); }

static void compare(const Buffer *b, const char *name, const char *file, int line) {
    char *found = malloc(b->bytes);
    transfer(b->block, found, b->block->start, b->bytes);
    if (memcmp(found, b->image, b->bytes)) {
        long first = -1, last = 0, wrong = 0;
        for (long i = 0; i < b->bytes; i++)
            if (found[i] != b->image[i]) wrong++, last = i, first = first < 0 ? i : first;
        fail(file, line, "%s, in %s memory, has %ld wrong bytes of %ld, from offset %ld (%02x, not %02x) to %ld", name,
             kind_names[b->block->kind], wrong, b->bytes - 2 * GUARD, first - b->origin, found[first] & 255,
             b->image[first] & 255, last - b->origin);
    }
    free(found);
}

static void discard(Buffer *b) { give_block(b->block), free(b->image); }

#define VERIFY(b) compare(&(b), #b, __FILE__, __LINE__)
#define RETIRE(b) (VERIFY(b), discard(&(b)))

/* The kind of a rank's `role`-th buffer. In a third of the cases all are on the device. */
static Kind kind_for(uint64_t key, int role) {
    static const Kind kinds[] = {HOST, HOST, DEVICE, DEVICE, DEVICE, MANAGED, STREAM_ORDERED, PINNED};
    return mix(key, 1) % 3 ? kinds[mix(mix(key, rank), role) % COUNT(kinds)] : DEVICE;
}

/* Passes bytes to the next rank, and checks those from the previous one. */
static void pass_on(const Buffer *out, const Buffer *in, long bytes, uint64_t key, MPI_Comm comm) {
    load(out, bytes, key + rank);
    OK(MPI_Sendrecv(out->p, bytes, MPI_BYTE, next, 0, in->p, bytes, MPI_BYTE, previous, 0, comm, MPI_STATUS_IGNORE));
    write_noise(in->twin, bytes, key + previous);
    VERIFY(*in);
}

static void pass_on_fresh(Gpu *gpu, Kind from, Kind to, long bytes, MPI_Comm comm) {
    Buffer out = buffer_on(gpu, from, 0, bytes, 0), in = buffer_on(gpu, to, 0, bytes, 0);
    pass_on(&out, &in, bytes, bytes, comm);
    RETIRE(out), discard(&in);
}
