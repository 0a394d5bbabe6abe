/* Derived datatypes in messages, and packing. The oracle is the same call on the twins. */

static void exchange(const void *out, Layout sent, void *in, Layout received, int shift) {
    OK(MPI_Sendrecv(out, sent.count, sent.type, (rank + shift) % size, 0, in, received.count, received.type,
                    (rank + size - shift) % size, 0, WORLD, MPI_STATUS_IGNORE));
}

/* Sends `n` elements to a buffer with room for `room`. Returns how many copies the driver made, if it can tell. */
static long typed_message(Shape from, Shape to, int n, int room, Kind from_kind, Kind to_kind, int shift) {
    scene("%d elements, %s in %s, to %d, %s in %s%s", n, shape_names[from], kind_names[from_kind], room,
          shape_names[to], kind_names[to_kind], shift ? "" : ", to itself");
    Layout sent = layout(from, n), received = layout(to, room);
    Buffer out = buffer_for(from_kind, sent), in = buffer_for(to_kind, received);
    exchange(out.twin, sent, in.twin, received, shift);
    long copies = driver.counts ? -driver.counts().copies : 0;
    exchange(out.p, sent, in.p, received, shift);
    copies += driver.counts ? driver.counts().copies : 0;
    RETIRE(out), RETIRE(in), drop(&sent), drop(&received);
    return copies;
}

/* Single bytes at odd places, and rows that are longer than any bounce buffer's share. */
static void byte_rows(int rows, int width, int pitch) {
    scene("%d rows of %d bytes, %d apart", rows, width, pitch);
    Layout l = {.count = 1};
    MPI_Type_vector(rows, width, pitch, MPI_BYTE, &l.type), MPI_Type_commit(&l.type);
    Buffer out = buffer_for(DEVICE, l), in = buffer_for(DEVICE, l);
    exchange(out.twin, l, in.twin, l, 1), exchange(out.p, l, in.p, l, 1);
    RETIRE(out), RETIRE(in), drop(&l);
}

/* A send may read the same bytes again, which no pitch can express. */
static void overlapping_rows(int stride) {
    scene("rows of 3 elements, %d apart", stride);
    Layout sent = {.count = 1}, received = layout(FLAT, 303);
    MPI_Type_vector(101, 3, stride, MPI_INT64_T, &sent.type), MPI_Type_commit(&sent.type);
    Buffer out = buffer_for(DEVICE, sent), in = buffer_for(DEVICE, received);
    exchange(out.twin, sent, in.twin, received, 1), exchange(out.p, sent, in.p, received, 1);
    RETIRE(out), RETIRE(in), drop(&sent);
}

enum { FIELDS = 4 };

static Layout absolute(const Buffer *fields, int of_twins, Layout field) {
    MPI_Aint places[FIELDS];
    MPI_Datatype types[FIELDS];
    int counts[FIELDS];
    Layout whole = {.count = 1};
    for (int i = 0; i < FIELDS; i++) {
        MPI_Get_address(of_twins ? fields[i].twin : fields[i].p, &places[i]);
        types[i] = field.type, counts[i] = field.count;
    }
    MPI_Type_create_struct(FIELDS, counts, places, types, &whole.type), MPI_Type_commit(&whole.type);
    return whole;
}

/* One type over several allocations. */
static void from_bottom(const Kind *kinds, Shape shape, int n) {
    scene("MPI_BOTTOM with fields of %d elements, %s, in %s, %s, %s and %s", n, shape_names[shape],
          kind_names[kinds[0]], kind_names[kinds[1]], kind_names[kinds[2]], kind_names[kinds[3]]);
    Layout field = layout(shape, n);
    Buffer out[FIELDS], in[FIELDS];
    for (int i = 0; i < FIELDS; i++) out[i] = buffer_for(kinds[i], field), in[i] = buffer_for(kinds[i], field);
    for (int of_twins = 1; of_twins >= 0; of_twins--) {
        Layout sent = absolute(out, of_twins, field), received = absolute(in, of_twins, field);
        exchange(MPI_BOTTOM, sent, MPI_BOTTOM, received, 1);
        drop(&sent), drop(&received);
    }
    for (int i = 0; i < FIELDS; i++) RETIRE(out[i]), RETIRE(in[i]);
    drop(&field);
}

static void test_datatypes(void) {
    enum { MANY = 2503 * UNIT };
    int serial = 0;
    for (Shape from = 0; from < SHAPES; from++) {
        for (Shape to = 0; to < SHAPES; to++, serial++) {
            int n = (int[]){1, 7, 37, 139}[mix(serial, 0) % 4] * UNIT;
            typed_message(from, to, n, n + serial % 2 * UNIT, kind_for(serial, 0), kind_for(serial, 1), serial % 7 > 0);
        }
        /* These end in the middle of a row. */
        typed_message(FLAT, from, 7, UNIT, DEVICE, DEVICE, 1);
        typed_message(FLAT, from, 10007, 200 * UNIT, DEVICE, DEVICE, 1);
        int n = from == IRREGULAR ? 300 * UNIT : MANY;
        long copies = typed_message(from, from, n, n, DEVICE, DEVICE, 1);
        /* Row by row would take at least 2 n / UNIT. */
        if (driver.counts && from != IRREGULAR) CHECK(copies > 0 && copies < 500, "it took %ld copies", copies);
    }
    byte_rows(1009, 1, 3), byte_rows(100003, 3, 7), byte_rows(3, 1500007, 1500010);
    for (int width = 2; width <= 32; width *= 2) byte_rows(10007, width, 3 * width);
    for (int stride = -2; stride <= 2; stride++) overlapping_rows(stride);
    static const Kind fields[][FIELDS] = {{DEVICE, DEVICE, DEVICE, DEVICE},
                                          {HOST, DEVICE, HOST, DEVICE},
                                          {DEVICE, MANAGED, PINNED, STREAM_ORDERED},
                                          {HOST, HOST, DEVICE, HOST}};
    for (int i = 0; i < COUNT(fields); i++) {
        from_bottom(fields[i], FLAT, 1), from_bottom(fields[i], FLAT, 10007);
        from_bottom(fields[i], VECTOR, 139 * UNIT);
    }
}

/* Longer than the 16 MiB that go from device to device at once, and cut there in the middle of a row. */
static void test_long_datatypes(void) {
    enum { LONGEST = 35011 * UNIT };
    typed_message(WIDE_ROWS, BOX, LONGEST, LONGEST, DEVICE, DEVICE, 1);
    if (driver.counts) return;
    /* Only a real device has the kernel that these are for. */
    typed_message(BACKWARDS, IRREGULAR, LONGEST, LONGEST + UNIT, DEVICE, DEVICE, 1);
    typed_message(IRREGULAR, RECORDS, LONGEST, LONGEST, STREAM_ORDERED, rank % 2 ? HOST : DEVICE, 1);
    typed_message(TRANSPOSED, VECTOR, LONGEST, LONGEST, DEVICE, DEVICE, 0);
}

/* Packs `data` behind a few other bytes, and unpacks it into `copy`. Returns the two positions' sum. */
static long pack_and_unpack(int is_external, const void *data, void *packed, int room, void *copy, Layout l) {
    if (is_external) {
        MPI_Aint written = 3, read = 3;
        OK(MPI_Pack_external("external32", data, l.count, l.type, packed, room, &written));
        OK(MPI_Unpack_external("external32", packed, room, &read, copy, l.count, l.type));
        return written + read;
    }
    int written = 3, read = 3;
    OK(MPI_Pack(data, l.count, l.type, packed, room, &written, WORLD));
    OK(MPI_Unpack(packed, room, &read, copy, l.count, l.type, WORLD));
    return written + read;
}

static void packing(int is_external, Shape shape, int n, Kind data_kind, Kind packed_kind) {
    scene("%s of %d elements, %s in %s, packed in %s", is_external ? "Pack_external" : "Pack", n, shape_names[shape],
          kind_names[data_kind], kind_names[packed_kind]);
    Layout l = layout(shape, n);
    int room = 8 * n + 20;
    Buffer data = buffer_for(data_kind, l), packed = buffer(packed_kind, room), copy = buffer_for(data_kind, l);
    pack_and_unpack(is_external, data.twin, packed.twin, room, copy.twin, l);
    long positions = pack_and_unpack(is_external, data.p, packed.p, room, copy.p, l);
    CHECK(positions == 2 * (3 + 8L * n), "the positions add up to %ld", positions);
    RETIRE(data), RETIRE(packed), RETIRE(copy), drop(&l);
}

static void test_packing(void) {
    static const Kind pairs[][2] = {{DEVICE, HOST}, {HOST, DEVICE}, {DEVICE, DEVICE}, {STREAM_ORDERED, MANAGED}};
    for (int is_external = 0; is_external < 2; is_external++)
        for (int i = 0; i < COUNT(pairs); i++) {
            /* No rank needs another here, so they share the shapes out. */
            for (Shape shape = rank; shape < SHAPES; shape += size)
                packing(is_external, shape, (shape + i) % 2 ? UNIT : 139 * UNIT, pairs[i][0], pairs[i][1]);
            packing(is_external, FLAT, 0, pairs[i][0], pairs[i][1]);
            if (i % size == rank) packing(is_external, VECTOR, 140009, pairs[i][0], pairs[i][1]);
        }
}
