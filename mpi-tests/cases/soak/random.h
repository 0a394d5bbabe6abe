/* Random numbers. A stream is named by what it is for, so ranks need not draw in step. */

static u64 mix(u64 a, u64 b) {
    u64 x = a * 0x9E3779B97F4A7C15u + b + 0x632BE59BD9B4E019u;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u, x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

static long below(u64 *r, long n) { return (*r = mix(*r, 1)) % n; }

static u64 item(u64 key, long i) { return (key + i) * 0x9E3779B97F4A7C15u >> 7; }

static void shuffle(u64 *r, int *v, int n) {
    for (int i = 0; i < n; i++) {
        int j = below(r, i + 1);
        v[i] = v[j], v[j] = i;
    }
}

/* A number of elements whose bytes lie near a change of protocol. */
static long length(u64 *r, int width, long most) {
    static const long edges[] = {0,     8,     32,    48,     64,     256,    1024,   2048,    4096,   8192,
                                 16384, 32768, 65536, 131072, 196608, 262144, 524288, 1 << 20, 3 << 20};
    long n = sizeof edges / sizeof *edges, a = below(r, n), b = below(r, n),
         bytes = edges[below(r, 3) && b < a ? b : a];
    while (bytes > most) bytes /= 2;
    n = below(r, 4) ? bytes / width + below(r, 3) - 1 : below(r, bytes / width + 2);
    return n < 0 ? 0 : n;
}
