/* Files. What a buffer writes is read into host memory, and what its twin writes is read into a buffer. */

typedef enum { AT, AT_ALL, POINTER, POINTER_ALL, IMMEDIATE, IMMEDIATE_ALL, SPLIT, ORDERED, ACCESSES } Access;

static const char *const access_names[] = {"at",          "at_all",          "pointer", "pointer, all",
                                           "nonblocking", "nonblocking, all", "split",  "ordered"};

static MPI_File open_scratch_file(MPI_Comm comm) {
    MPI_File file;
    char name[40];
    snprintf(name, sizeof name, "buffers-%d.tmp", comm == WORLD ? -1 : rank);
    OK(MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    return file;
}

#define EITHER(read, write, ...)                                                                                       \
    OK(is_reading ? MPI_File_##read(file, __VA_ARGS__) : MPI_File_##write(file, __VA_ARGS__))

/* Returns the number of elements that the status counts. */
static int access_file(MPI_File file, Access access, int is_reading, MPI_Offset at, void *p, Layout l) {
    MPI_Status status;
    MPI_Request request;
    int elements;
    OK(access == ORDERED ? MPI_File_seek_shared(file, 0, MPI_SEEK_SET) : MPI_File_seek(file, at, MPI_SEEK_SET));
    if (access == AT) EITHER(read_at, write_at, at, p, l.count, l.type, &status);
    if (access == AT_ALL) EITHER(read_at_all, write_at_all, at, p, l.count, l.type, &status);
    if (access == POINTER) EITHER(read, write, p, l.count, l.type, &status);
    if (access == POINTER_ALL) EITHER(read_all, write_all, p, l.count, l.type, &status);
    if (access == IMMEDIATE) EITHER(iread_at, iwrite_at, at, p, l.count, l.type, &request);
    if (access == IMMEDIATE_ALL) EITHER(iread_all, iwrite_all, p, l.count, l.type, &request);
    if (access == IMMEDIATE || access == IMMEDIATE_ALL) OK(MPI_Wait(&request, &status));
    if (access == SPLIT) EITHER(read_all_begin, write_all_begin, p, l.count, l.type);
    if (access == SPLIT) EITHER(read_all_end, write_all_end, p, &status);
    if (access == ORDERED) EITHER(read_ordered, write_ordered, p, l.count, l.type, &status);
    MPI_Get_elements(&status, l.type, &elements);
    return elements;
}

/* With a `run`, the ranks' views take turns by that many elements. Without, each rank has a stretch of its own. */
static void set_view(MPI_File file, int run, const char *representation) {
    MPI_Datatype turn = MPI_INT64_T;
    if (run) MPI_Type_contiguous(run, MPI_INT64_T, &turn), turn = resized(turn, 8 * run * size), MPI_Type_commit(&turn);
    OK(MPI_File_set_view(file, 5 + 8 * run * rank, MPI_INT64_T, turn, representation, MPI_INFO_NULL));
    if (run) MPI_Type_free(&turn);
}

static void round_trip(MPI_File file, Access access, Shape shape, int n, int run, int is_external, Kind kind) {
    const char *representation = is_external ? "external32" : "native";
    scene("%s, %d elements, %s in %s, runs of %d, %s", access_names[access], n, shape_names[shape], kind_names[kind],
          run, representation);
    Layout l = layout(shape, n);
    MPI_Offset at = run ? 0 : (MPI_Offset)n * rank;
    set_view(file, run, representation);
    for (int buffer_writes = 0; buffer_writes < 2; buffer_writes++) {
        Buffer out = buffer_for(buffer_writes ? kind : HOST, l), in = buffer_for(buffer_writes ? HOST : kind, l);
        int written = access_file(file, access, 0, at, out.p, l);
        OK(MPI_Barrier(WORLD));
        int read = access_file(file, access, 1, at, in.p, l);
        CHECK(written == n && read == n, "%d were written and %d read", written, read);
        exchange(out.twin, l, in.twin, l, 0);
        RETIRE(out), RETIRE(in);
        OK(MPI_Barrier(WORLD));
    }
    drop(&l);
}

static void short_read(Access access, Shape shape, int n, int room, int is_external) {
    scene("%s, %d elements before the end of the file into %d, %s%s", access_names[access], n, room, shape_names[shape],
          is_external ? ", external32" : "");
    MPI_File file = open_scratch_file(WORLD);
    Layout stored = layout(FLAT, n), l = layout(shape, room);
    Buffer content = buffer_for(HOST, stored), in = buffer_for(DEVICE, l);
    load(&content, 8L * n, n);
    set_view(file, 0, is_external ? "external32" : "native");
    if (rank == 0) access_file(file, AT, 0, 0, content.p, stored);
    OK(MPI_Barrier(WORLD));
    int read = access_file(file, access, 1, 0, in.p, l);
    CHECK(read == n, "%d were read", read);
    exchange(content.twin, stored, in.twin, l, 0);
    RETIRE(content), RETIRE(in), drop(&l);
    OK(MPI_File_close(&file));
}

static void test_files(void) {
    MPI_File file = open_scratch_file(WORLD);
    int key = 0;
    for (Access access = 0; access < ACCESSES; access++) {
        round_trip(file, access, FLAT, access % 2, 0, 0, DEVICE);
        for (int variant = 0; variant < 4; variant++, key++) {
            int run = variant % 2 && access != ORDERED ? 50 : 0, n = (mix(key, 0) % 2 ? 3 : 139) * UNIT;
            round_trip(file, access, key % SHAPES, n, run, variant / 2, DEVICE);
            round_trip(file, access, FLAT, n + 1, run, variant / 2, kind_for(key, 0));
        }
    }
    round_trip(file, AT, FLAT, 600011, 0, 0, DEVICE), round_trip(file, AT_ALL, VECTOR, 150001, 1009, 0, DEVICE);
    OK(MPI_File_close(&file));
    for (Access access = 0; access < ORDERED; access++) {
        short_read(access, access % 2 ? VECTOR : FLAT, access % 3 * 7, UNIT, 0);
        short_read(access, access % 2 ? FLAT : WIDE_ROWS, 10007, 400 * UNIT, access % 3 == 0);
    }
}
