// ranks: 3
// launch: -genv TUTTI_TRANSPORT auto | -launcher fork -hosts a,b
// File pointers, data representations, atomic mode, hints, and the error classes of bad calls.
#include "check.h"
#include <sys/resource.h>

#define PATH "io_calls.dat"
#define IGNORE MPI_STATUS_IGNORE
#define FAILS(class, call)                                                                                   \
    do {                                                                                                     \
        int got_ = class_of(call);                                                                           \
        CHECK(got_ == class, "class %d, not " #class ", from " #call, got_);                                 \
    } while (0)

enum { SCRATCH = MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE };

static MPI_File fresh(MPI_Datatype etype, const char *datarep) {
    MPI_File f;
    OK(MPI_File_open(WORLD, PATH, SCRATCH | MPI_MODE_RDWR, MPI_INFO_NULL, &f));
    OK(MPI_File_set_view(f, 0, etype, etype, datarep, MPI_INFO_NULL));
    return f;
}

static int count_of(MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static void shared_pointer(void) {
    enum { RECORDS = 50 };
    MPI_File f = fresh(MPI_INT, "native");
    MPI_Request requests[RECORDS];
    MPI_Offset position;
    int records[RECORDS], all[size * RECORDS], next[size];
    for (int i = 0; i < RECORDS; i++) {
        records[i] = rank * RECORDS + i;
        OK(MPI_File_iwrite_shared(f, &records[i], 1, MPI_INT, &requests[i]));
    }
    OK(MPI_Waitall(RECORDS, requests, MPI_STATUSES_IGNORE));
    OK(MPI_File_write_ordered(f, records, rank, MPI_INT, IGNORE));
    OK(MPI_File_get_position_shared(f, &position));
    CHECK(position == size * RECORDS + size * (size - 1) / 2, "the shared pointer is at %lld", (long long)position);
    OK(MPI_File_read_at_all(f, 0, all, size * RECORDS, MPI_INT, IGNORE));
    memset(next, 0, sizeof next);
    for (int i = 0; i < size * RECORDS; i++)
        CHECK(all[i] % RECORDS == next[all[i] / RECORDS]++, "record %d is lost or out of order", all[i]);
    OK(MPI_File_seek_shared(f, -size * (size - 1) / 2, MPI_SEEK_END));
    OK(MPI_File_read_ordered_begin(f, all, rank, MPI_INT));
    FAILS(MPI_ERR_IO, MPI_File_read_all_begin(f, all, 0, MPI_INT));
    OK(MPI_File_read_ordered_end(f, all, IGNORE));
    FAILS(MPI_ERR_IO, MPI_File_read_ordered_end(f, all, IGNORE));
    CHECK(!memcmp(all, records, rank * sizeof(int)), "an ordered read got another rank's data");
    OK(MPI_File_close(&f));
}

/* Stores an int as a double. */
static int stored_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)state;
    *extent = sizeof(double);
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    (void)type, (void)state;
    for (int i = 0; i < count; i++) ((double *)file)[i] = ((int *)user)[position + i];
    return MPI_SUCCESS;
}

static int narrow(void *user, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    (void)type, (void)state;
    for (int i = 0; i < count; i++) ((int *)user)[position + i] = ((double *)file)[i];
    return MPI_SUCCESS;
}

static void registered_representation(void) {
    enum { N = 300000 }; /* several batches */
    static int values[N + 5];
    MPI_Status status;
    double last;
    OK(MPI_Register_datarep("doubles", narrow, widen, stored_extent, NULL));
    FAILS(MPI_ERR_DUP_DATAREP, MPI_Register_datarep("doubles", narrow, widen, stored_extent, NULL));
    MPI_File f = fresh(MPI_INT, "doubles");
    for (int i = 0; i < N; i++) values[i] = i;
    OK(MPI_File_write_all(f, values, rank ? 0 : N, MPI_INT, IGNORE));
    memset(values, 0, sizeof values);
    OK(MPI_File_read_at_all(f, 0, values, N + 5, MPI_INT, &status));
    CHECK(count_of(&status, MPI_INT) == N, "read %d converted ints", count_of(&status, MPI_INT));
    for (int i = 0; i < N + 5; i++) CHECK(values[i] == (i < N ? i : 0), "int %d is %d", i, values[i]);
    FAILS(MPI_ERR_CONVERSION, MPI_File_write(f, &last, 1, MPI_DOUBLE, IGNORE));
    OK(MPI_File_set_view(f, 0, MPI_DOUBLE, MPI_DOUBLE, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at(f, N - 1, &last, 1, MPI_DOUBLE, IGNORE));
    CHECK(last == N - 1, "the file ends with %g", last);
    OK(MPI_File_close(&f));
}

/* A long takes four bytes in external32, so the view's stride shrinks with it. */
static void external32(void) {
    MPI_File f = fresh(MPI_LONG, "external32");
    MPI_Datatype column;
    long values[2] = {rank + 1, -rank - 1};
    signed char bytes[8 * size];
    MPI_Type_vector(2, 1, size, MPI_LONG, &column);
    MPI_Type_commit(&column);
    OK(MPI_File_set_view(f, 4 * rank, MPI_LONG, column, "external32", MPI_INFO_NULL));
    OK(MPI_File_write_all(f, values, 2, MPI_LONG, IGNORE));
    OK(MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_read(f, bytes, 8 * size, MPI_BYTE, IGNORE));
    for (int r = 0; r < size; r++) {
        signed char first[4] = {0, 0, 0, r + 1}, second[4] = {-1, -1, -1, -r - 1};
        CHECK(!memcmp(bytes + 4 * r, first, 4) && !memcmp(bytes + 4 * (size + r), second, 4), "rank %d's longs", r);
    }
    MPI_Type_free(&column);
    OK(MPI_File_close(&f));
}

static void atomic_mode(void) {
    enum { N = 20 };
    MPI_File f = fresh(MPI_INT, "native");
    MPI_Datatype sparse;
    int values[N];
    MPI_Type_vector(N, 1, 5000, MPI_INT, &sparse);
    MPI_Type_commit(&sparse);
    OK(MPI_File_set_view(f, 0, MPI_INT, sparse, "native", MPI_INFO_NULL));
    OK(MPI_File_set_atomicity(f, 1));
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < N; i++) values[i] = round * size + rank;
        OK(MPI_File_write_at(f, 0, values, N, MPI_INT, IGNORE));
        OK(MPI_File_read_at(f, 0, values, N, MPI_INT, IGNORE));
        CHECK(!memcmp(values, values + 1, sizeof values - sizeof *values), "a read saw parts of two writes");
    }
    MPI_Type_free(&sparse);
    OK(MPI_File_close(&f));
}

static void hints(void) {
    static const char *HINTS[][2] = {{"cb_nodes", "2"},          {"cb_buffer_size", "12345"},
                                     {"striping_unit", "4096"},  {"collective_buffering", "false"},
                                     {"romio_cb_read", "disable"}, {"romio_cb_write", "disable"}};
    MPI_File f = fresh(MPI_BYTE, "native");
    for (int i = 0; i < 6; i++) {
        MPI_Info given, used;
        char value[32] = "";
        int length = sizeof value, found;
        MPI_Info_create(&given);
        MPI_Info_set(given, HINTS[i][0], HINTS[i][1]);
        OK(MPI_File_set_info(f, given));
        OK(MPI_File_get_info(f, &used));
        MPI_Info_get(used, HINTS[i][0], length - 1, value, &found);
        CHECK(!strcmp(value, HINTS[i][1]), "%s is \"%s\"", HINTS[i][0], value);
        MPI_Info_free(&given);
        MPI_Info_free(&used);
    }
    OK(MPI_File_close(&f));
}

static void bad_opens(void) {
    MPI_File f, other = fresh(MPI_BYTE, "native");
    int creating = MPI_MODE_CREATE | MPI_MODE_RDWR;
    FAILS(MPI_ERR_FILE_EXISTS, MPI_File_open(WORLD, PATH, creating | MPI_MODE_EXCL, MPI_INFO_NULL, &f));
    FAILS(MPI_ERR_AMODE, MPI_File_open(WORLD, PATH, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &f));
    FAILS(MPI_ERR_BAD_FILE, MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &f));
    FAILS(MPI_ERR_NO_SUCH_FILE, MPI_File_open(WORLD, rank ? "absent" : PATH, MPI_MODE_RDWR, MPI_INFO_NULL, &f));
    OK(MPI_File_open(WORLD, PATH, MPI_MODE_RDONLY, MPI_INFO_NULL, &f));
    FAILS(MPI_ERR_READ_ONLY, MPI_File_write_all(f, "x", 1, MPI_CHAR, IGNORE));
    OK(MPI_File_close(&f));
    OK(MPI_File_close(&other));
}

static void bad_calls(void) {
    MPI_File f = fresh(MPI_INT, "native");
    MPI_Datatype backwards;
    struct rlimit old, low;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    FAILS(MPI_ERR_IO, MPI_File_set_view(f, 64, MPI_INT, rank ? MPI_INT : backwards, "native", MPI_INFO_NULL));
    FAILS(MPI_ERR_UNSUPPORTED_DATAREP, MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "ebcdic", MPI_INFO_NULL));
    FAILS(MPI_ERR_NOT_SAME, MPI_File_set_size(f, rank));
    FAILS(MPI_ERR_ARG, MPI_File_seek(f, -1, MPI_SEEK_SET));
    FAILS(MPI_ERR_ARG, MPI_File_write_at(f, INT64_MAX / 2, &rank, 1, MPI_INT, IGNORE));
    FAILS((rank == 1 ? MPI_ERR_COUNT : MPI_SUCCESS), MPI_File_write_all(f, &rank, rank == 1 ? -1 : 0, MPI_INT, IGNORE));
    /* SIGXFSZ is not ignored here, and would end the process. */
    getrlimit(RLIMIT_FSIZE, &old);
    low = (struct rlimit){1 << 20, old.rlim_max};
    setrlimit(RLIMIT_FSIZE, &low);
    FAILS(MPI_ERR_IO, MPI_File_write_at(f, 1 << 20, &rank, 1, MPI_INT, IGNORE));
    setrlimit(RLIMIT_FSIZE, &old);
    MPI_Type_free(&backwards);
    OK(MPI_File_close(&f));
}

int main(void) {
    start();
    shared_pointer();
    registered_representation();
    external32();
    atomic_mode();
    hints();
    bad_opens();
    bad_calls();
    return finish(WORLD, "io_calls");
}
