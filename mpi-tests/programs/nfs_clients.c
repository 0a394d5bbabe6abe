/* Ranks on different clients share files through every kind of call, and the server ends up with all their bytes.
 * Args: the server's own folder, and what to expect: "all", "no-atomic" or "no-writes". */
#include "check.h"
#include <fcntl.h>

#define IGNORE MPI_STATUS_IGNORE

enum { CREATING = MPI_MODE_CREATE | MPI_MODE_RDWR, LONGEST = 50001, PIECES = 6, UNTOUCHED = '?' };

static const char *server;
static char name[64], mine[LONGEST], *found;
static MPI_File f;

static void create(MPI_Comm comm, const char *what, int bytes) {
    snprintf(name, sizeof name, "%s-%d", what, bytes);
    OK(MPI_File_open(comm, name, CREATING, MPI_INFO_NULL, &f));
}

static void synchronise(void) {
    OK(MPI_File_sync(f));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(f));
}

static void expect_size(long bytes) {
    MPI_Offset size;
    OK(MPI_File_get_size(f, &size));
    CHECK(size == bytes, "%s: the size is %lld, not %ld", name, (long long)size, bytes);
}

/* Records of `bytes` belong to the ranks in turn, or in any order. Each is full of its rank's letter. */
static void expect_records(const char *where, long length, int bytes, int records, int is_ordered) {
    long wrong = 0, letters = 0;
    for (long i = 0; i < length; i++) {
        wrong += found[i] != (is_ordered ? 'A' + i / bytes % size : found[i - i % bytes]);
        letters += found[i] - 'A';
    }
    CHECK(length == (long)bytes * records && !wrong && letters == length * (size - 1) / 2,
          "%s %s: %ld bytes, of which %ld are wrong", name, where, length, wrong);
}

static void expect_to_read(int bytes, int records, int is_ordered) {
    MPI_Status status;
    int length, room = bytes * records + 100;
    memset(found, UNTOUCHED, room);
    OK(MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    OK(MPI_File_read_at(f, 0, found, room, MPI_BYTE, &status));
    MPI_Get_count(&status, MPI_BYTE, &length);
    expect_records("as read", length, bytes, records, is_ordered);
    for (int i = length; i < room; i++) CHECK(found[i] == UNTOUCHED, "%s: byte %d behind the end changed", name, i);
    expect_size((long)bytes * records);
}

static void close_and_ask_server(int bytes, int records, int is_ordered) {
    char path[256];
    OK(MPI_File_close(&f));
    MPI_Barrier(WORLD);
    snprintf(path, sizeof path, "%s/%s", server, name);
    int fd = open(path, O_RDONLY);
    expect_records("on the server", read(fd, found, (size_t)size * LONGEST + 1), bytes, records, is_ordered);
    close(fd);
}

static void interleave(int piece, int period, const char *representation) {
    MPI_Datatype block, tile;
    MPI_Type_contiguous(piece, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, period, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(f, rank * piece, MPI_BYTE, tile, representation, MPI_INFO_NULL));
    MPI_Type_free(&block), MPI_Type_free(&tile);
}

enum form { AT, AT_ALL, NONBLOCKING, NONBLOCKING_ALL, SPLIT, SHARED, ORDERED, PIECEWISE, TWO_PHASE, CONVERTED, ATOMIC };

static const char *FORMS[] = {"at",      "at_all",    "nonblocking", "nonblocking_all", "split", "shared",
                              "ordered", "piecewise", "two_phase",   "converted",       "atomic"};

/* Every client has cached the file's earlier state. */
static void adjacent_records(enum form form, int bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    int pieces = form >= PIECEWISE ? PIECES : 1, piece = bytes / pieces, at = rank * bytes;
    create(WORLD, FORMS[form], bytes);
    OK(MPI_File_read_at(f, 0, found, 1, MPI_BYTE, IGNORE));
    if (form == ATOMIC) OK(MPI_File_set_atomicity(f, 1));
    if (pieces > 1) interleave(piece, piece * size, form == CONVERTED ? "external32" : "native");
    MPI_Barrier(WORLD);
    switch (form) {
    case AT: OK(MPI_File_write_at(f, at, mine, bytes, MPI_BYTE, IGNORE)); break;
    case AT_ALL: OK(MPI_File_write_at_all(f, at, mine, bytes, MPI_BYTE, IGNORE)); break;
    case NONBLOCKING: OK(MPI_File_iwrite_at(f, at, mine, bytes, MPI_BYTE, &request)); break;
    case NONBLOCKING_ALL: OK(MPI_File_iwrite_at_all(f, at, mine, bytes, MPI_BYTE, &request)); break;
    case SPLIT:
        OK(MPI_File_write_at_all_begin(f, at, mine, bytes, MPI_BYTE));
        OK(MPI_File_write_at_all_end(f, mine, IGNORE));
        break;
    case SHARED: OK(MPI_File_write_shared(f, mine, bytes, MPI_BYTE, IGNORE)); break;
    case ORDERED: OK(MPI_File_write_ordered(f, mine, bytes, MPI_BYTE, IGNORE)); break;
    case TWO_PHASE: OK(MPI_File_write_all(f, mine, pieces * piece, MPI_BYTE, IGNORE)); break;
    default: OK(MPI_File_write(f, mine, pieces * piece, MPI_BYTE, IGNORE));
    }
    OK(MPI_Wait(&request, IGNORE));
    if (form == ATOMIC) MPI_Barrier(WORLD);
    else synchronise();
    if (pieces > 1) {
        OK((form == TWO_PHASE ? MPI_File_read_at_all : MPI_File_read_at)(f, 0, found, pieces * piece, MPI_BYTE,
                                                                         IGNORE));
        CHECK(!memcmp(found, mine, pieces * piece), "%s: own pieces differ", name);
    }
    expect_to_read(piece, pieces * size, form != SHARED);
    close_and_ask_server(piece, pieces * size, form != SHARED);
}

static void separate_opens(int bytes) {
    create(MPI_COMM_SELF, "separate", bytes);
    MPI_Barrier(WORLD);
    OK(MPI_File_write_at(f, rank * bytes, mine, bytes, MPI_BYTE, IGNORE));
    MPI_Barrier(WORLD);
    close_and_ask_server(bytes, size, 1);
}

/* The ranks take turns: first in one open file, then opening it anew. */
static void appending(int bytes) {
    create(WORLD, "append", bytes);
    for (int turn = 0; turn < size; turn++) {
        OK(MPI_File_seek(f, 0, MPI_SEEK_END));
        MPI_Barrier(WORLD);
        if (turn == rank) OK(MPI_File_write(f, mine, bytes, MPI_BYTE, IGNORE));
        synchronise();
    }
    for (int turn = 0; turn < size; turn++) {
        OK(MPI_File_close(&f));
        OK(MPI_File_open(WORLD, name, MPI_MODE_RDWR | MPI_MODE_APPEND, MPI_INFO_NULL, &f));
        if (turn == rank) OK(MPI_File_write(f, mine, bytes, MPI_BYTE, IGNORE));
    }
    close_and_ask_server(bytes, 2 * size, 1);
}

static void resizing(int bytes) {
    create(WORLD, "resize", bytes);
    OK(MPI_File_write_at(f, rank * bytes, mine, bytes, MPI_BYTE, IGNORE));
    OK(MPI_File_preallocate(f, 3 * size * bytes));
    expect_size(3 * size * bytes);
    OK(MPI_File_set_size(f, size * bytes));
    expect_size(size * bytes);
    MPI_Barrier(WORLD);
    /* The size that rank 0 knows is the one that is asked for, but no longer the file's. */
    if (rank == size - 1) OK(MPI_File_write_at(f, size * bytes, mine, bytes, MPI_BYTE, IGNORE));
    OK(MPI_File_set_size(f, size * bytes));
    expect_to_read(bytes, size, 1);
    close_and_ask_server(bytes, size, 1);
}

/* The size stays the same, and the changes come faster than a server's clock ticks. */
static void overwriting(int reopens) {
    MPI_File reader;
    create(WORLD, "overwrite", reopens);
    OK(MPI_File_open(WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader));
    for (int round = 0, value = -1; round < 4 * size; round++) {
        if (round % size == rank) OK(MPI_File_write_at(f, 0, &round, 1, MPI_INT, IGNORE));
        synchronise();
        if (reopens) OK(MPI_File_close(&reader));
        OK(reopens ? MPI_File_open(WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader) : MPI_File_sync(reader));
        OK(MPI_File_read_at(reader, 0, &value, 1, MPI_INT, IGNORE));
        CHECK(value == round, "%s: read %d in round %d", name, value, round);
        MPI_Barrier(WORLD);
    }
    OK(MPI_File_close(&reader));
    OK(MPI_File_close(&f));
}

/* Every client has just found that the name is missing. */
static void recreating(void) {
    for (int round = 0; round < 10; round++) {
        CHECK(class_of(MPI_File_open(MPI_COMM_SELF, "again", MPI_MODE_RDONLY, MPI_INFO_NULL, &f)) ==
                  MPI_ERR_NO_SUCH_FILE,
              "a deleted file was opened");
        MPI_Barrier(WORLD);
        OK(MPI_File_open(WORLD, "again", CREATING | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f));
        OK(MPI_File_close(&f));
    }
}

/* Every client has just used the file that had the name before. */
static void replacing(int keeps_old) {
    for (int round = 0; round < 5; round++) {
        create(WORLD, "replaced", keeps_old);
        OK(MPI_File_write_at(f, rank * 100, mine, 100, MPI_BYTE, IGNORE));
        close_and_ask_server(100, size, 1);
        MPI_Barrier(WORLD);
        if (rank == round % size) CHECK(!(keeps_old ? rename(name, "old") : unlink(name)), "%s is missing", name);
        MPI_Barrier(WORLD);
    }
}

static void overlapping_atomically(void) {
    create(WORLD, "overlap", 0);
    OK(MPI_File_set_atomicity(f, 1));
    MPI_Datatype tile;
    MPI_Type_vector(PIECES, 700, 5000, MPI_BYTE, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(f, 0, MPI_BYTE, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&tile);
    for (int round = 0; round < 5; round++) {
        OK(MPI_File_write_at(f, 0, mine, PIECES * 700, MPI_BYTE, IGNORE));
        OK(MPI_File_read_at(f, 0, found, PIECES * 700, MPI_BYTE, IGNORE));
        CHECK(!memcmp(found, found + 1, PIECES * 700 - 1), "a read saw parts of two writes");
    }
    OK(MPI_File_close(&f));
}

static void expect_refusal(int code, const char *cause) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_UNSUPPORTED_OPERATION && strstr(text, cause), "%s: %s", name, text);
    OK(MPI_File_close(&f));
}

static void refused_writes(void) {
    create(WORLD, "refused", 0);
    expect_refusal(MPI_File_write_at(f, rank * 1000, mine, 1000, MPI_BYTE, IGNORE),
                   "neither direct I/O nor range locks");
    OK(MPI_File_open(WORLD, "ufs:vouched", CREATING, MPI_INFO_NULL, &f));
    if (rank == 0) OK(MPI_File_write(f, mine, 1000, MPI_BYTE, IGNORE));
    synchronise();
    expect_size(1000);
    OK(MPI_File_close(&f));
}

int main(int argc, char **argv) {
    start();
    server = argv[1];
    found = malloc(2 * size * LONGEST);
    memset(mine, 'A' + rank, sizeof mine);
    if (!strcmp(argv[2], "no-writes")) return refused_writes(), finish(WORLD, "nfs_clients");
    int has_locks = !strcmp(argv[2], "all");
    for (enum form form = AT; form <= (has_locks ? ATOMIC : CONVERTED); form++)
        adjacent_records(form, 1001), adjacent_records(form, LONGEST);
    separate_opens(1001);
    appending(1001);
    resizing(3001);
    overwriting(0), overwriting(1);
    recreating();
    replacing(0), replacing(1);
    if (has_locks) overlapping_atomically();
    else create(WORLD, "atomic", 0), expect_refusal(MPI_File_set_atomicity(f, 1), "range locks");
    return finish(WORLD, "nfs_clients");
}
