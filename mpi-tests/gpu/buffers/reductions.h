/* Operations and types. A result has the same bits as that of the same call on host memory. */

typedef enum { INTEGER = 1, FLOAT = 2, DOUBLE = 4, COMPLEX = 8, PAIR = 16 } Family;

typedef struct {
    const char *name;
    MPI_Datatype type;
    int families;
} Element;

typedef struct {
    const char *name;
    MPI_Op op;
    int families;
} Operation;

static int operand_families;

/* Sums of these depend on their order. Zeros of both signs and subnormal numbers occur, but no NaN can arise. */
static double awkward_number(uint64_t noise, double least) {
    double sign = noise & 1 ? -1 : 1;
    if (noise >> 61 == 0) return sign * least * (noise & 2);
    return sign * (noise >> 8 & 0xFFFFFFFFFFFFF) * 0x1p-50 * (1 << (noise >> 1 & 15));
}

static void refill_operands(const Buffer *b) {
    static uint64_t serial;
    uint64_t key = mix(rank, serial++);
    for (long i = 0; i < (b->bytes - 2 * GUARD) / 8; i++) {
        uint64_t noise = mix(key, i), other = mix(noise, 0);
        /* Pairs have few values, so that there are ties. A double's index is in the word after it. */
        if (operand_families == (PAIR | DOUBLE) && i % 2 == 0) ((double *)b->twin)[i] = noise & 3;
        else if (operand_families & PAIR) ((uint64_t *)b->twin)[i] = noise & 0x700000003;
        else if (operand_families & DOUBLE) ((double *)b->twin)[i] = awkward_number(noise, 0x1p-1070);
        else if (operand_families & FLOAT) {
            ((float *)b->twin)[2 * i] = awkward_number(noise, 0x1p-145);
            ((float *)b->twin)[2 * i + 1] = awkward_number(other, 0x1p-145);
        } else ((uint64_t *)b->twin)[i] = other % 4 ? noise : 0;
    }
    upload(b);
}

/* A `which` of COLLECTIVES stands for MPI_Reduce_local. */
static void reduction(Collective which, Form form, int is_in_place, Element e, Operation o, int n, Kind from, Kind to) {
    Call c = {which, form, WORLD, o.op, size - 1, is_in_place && (which != REDUCE || rank == size - 1)};
    scene("%s %s%s of %d %s by %s, %s to %s", form_names[form],
          which == COLLECTIVES ? "Reduce_local" : collective_names[which], c.is_in_place ? " in place" : "", n, e.name,
          o.name, kind_names[from], kind_names[to]);
    long bytes = (n * extent_of(e.type) + 7) / 8 * 8;
    /* Some operands are aligned only as their elements must be. */
    static int serial;
    int skew = (mix(serial++, rank) % 3 == 0) * extent_of(e.type);
    Buffer out = buffer_on(&first_gpu, from, 0, bytes, skew), in = buffer(to, bytes);
    c.in.type = e.type, c.in.count = which == REDUCE_SCATTER_BLOCK ? n / size : n;
    operand_families = e.families;
    refill_operands(&out), refill_operands(&in);
    if (which == COLLECTIVES) {
        OK(MPI_Reduce_local(out.twin, in.twin, n, e.type, o.op));
        OK(MPI_Reduce_local(out.p, in.p, n, e.type, o.op));
        VERIFY(out), VERIFY(in);
    } else call_on_both(&c, &out, &in, refill_operands);
    discard(&out), discard(&in);
}

static int host_can_touch(const void *address) {
    unsigned type = 0, is_managed = 0;
    CU(cuPointerGetAttributes(2, (int[]){CU_POINTER_MEMORY_TYPE, CU_POINTER_IS_MANAGED}, (void *[]){&type, &is_managed},
                              address));
    return type != CU_MEMORYTYPE_DEVICE || is_managed;
}

/* Composes the maps x -> a x + b, which does not commute. A map is the first and the last word of an item. */
static void compose_maps(void *in, void *in_out, int *count, MPI_Datatype *type) {
    if (!host_can_touch(in) || !host_can_touch(in_out)) return CHECK(0, "a user's operation got device memory");
    long words = extent_of(*type) / 8;
    for (uint64_t *f = in, *g = in_out; f < (uint64_t *)in + *count * words; f += words, g += words)
        g[words - 1] += (g[0] | 1) * f[words - 1], g[0] = (g[0] | 1) * (f[0] | 1);
}

static void user_operations(void) {
    static const Collective calls[] = {REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, SCAN, COLLECTIVES};
    Operation o = {"a user's operation"};
    MPI_Op_create(compose_maps, 0, &o.op);
    for (int stride = 1, key = 0; stride <= 2; stride++) {
        Element e = {stride == 1 ? "maps" : "maps with gaps", .families = INTEGER};
        MPI_Type_vector(2, 1, stride, MPI_UINT64_T, &e.type), MPI_Type_commit(&e.type);
        for (int i = 0; i < COUNT(calls); i++, key++) {
            reduction(calls[i], key % FORMS, 0, e, o, 11, DEVICE, DEVICE);
            reduction(calls[i], BLOCKING, key % 2, e, o, 20011, kind_for(key, 0), kind_for(key, 1));
        }
        MPI_Type_free(&e.type);
    }
    MPI_Op_free(&o.op);
}

#define NAMED(handle, families) {#handle, handle, families}

static void test_reductions(void) {
    enum { REAL = INTEGER | FLOAT | DOUBLE };
    const Element elements[] = {
        NAMED(MPI_FLOAT, FLOAT),      NAMED(MPI_DOUBLE, DOUBLE),    NAMED(MPI_INT8_T, INTEGER),
        NAMED(MPI_UINT8_T, INTEGER),  NAMED(MPI_SHORT, INTEGER),    NAMED(MPI_UINT16_T, INTEGER),
        NAMED(MPI_INT, INTEGER),      NAMED(MPI_UNSIGNED, INTEGER), NAMED(MPI_LONG, INTEGER),
        NAMED(MPI_UINT64_T, INTEGER), NAMED(MPI_2INT, PAIR),        NAMED(MPI_DOUBLE_INT, PAIR | DOUBLE),
        NAMED(MPI_C_FLOAT_COMPLEX, COMPLEX | FLOAT), NAMED(MPI_C_DOUBLE_COMPLEX, COMPLEX | DOUBLE)};
    const Operation operations[] = {
        NAMED(MPI_SUM, REAL | COMPLEX), NAMED(MPI_PROD, REAL | COMPLEX), NAMED(MPI_MIN, REAL),
        NAMED(MPI_MAX, REAL),           NAMED(MPI_BAND, INTEGER),        NAMED(MPI_BOR, INTEGER),
        NAMED(MPI_BXOR, INTEGER),       NAMED(MPI_LAND, INTEGER),        NAMED(MPI_LOR, INTEGER),
        NAMED(MPI_LXOR, INTEGER),       NAMED(MPI_MINLOC, PAIR),         NAMED(MPI_MAXLOC, PAIR)};
    static const Collective others[] = {REDUCE, REDUCE_SCATTER_BLOCK, SCAN, COLLECTIVES, ALLREDUCE};
    /* The stand-in is slow, and runs no kernels. */
    long bytes = driver.counts ? 70000 : 1200000, key = 0;
    for (const Element *e = elements; e < elements + COUNT(elements); e++)
        for (const Operation *o = operations; o < operations + COUNT(operations); o++) {
            if (!(o->families & (e->families & (PAIR | COMPLEX) ?: e->families))) continue;
            int n = bytes / extent_of(e->type) | 1;
            key++;
            reduction(ALLREDUCE, BLOCKING, key % 2, *e, *o, n, DEVICE, DEVICE);
            reduction(others[key % COUNT(others)], key % FORMS, 0, *e, *o, key % 4 ? n : 37, kind_for(key, 0),
                      kind_for(key, 1));
        }
    for (int i = 0; i < COUNT(others); i++)
        reduction(others[i], BLOCKING, 0, elements[i % 2], operations[0], 300007, DEVICE, DEVICE);
    reduction(ALLREDUCE, BLOCKING, 1, elements[1], operations[0], driver.counts ? 700001 : 5000011, DEVICE, DEVICE);
    for (int pair = 0; pair < KINDS * KINDS; pair++)
        reduction(COLLECTIVES, BLOCKING, 0, elements[1], operations[0], pair % 2 ? 1 : 2053, pair / KINDS,
                  pair % KINDS);
    user_operations();
}
