// ranks: 2
// Breaches of the standard that MPICH or Open MPI let pass give those libraries' results under their ABIs, and an error
// elsewhere. Arg: the name of one breach, to commit only that one. With the argument "list", it prints the names of
// those that this ABI lets pass.
#include "check.h"

#define PATH "io_breaches.dat"
#define BEFORE "0123456789:;<=>?"
#define IGNORE MPI_STATUS_IGNORE
#ifdef MPICH
enum { IS_MPICH = 1 };
#else
enum { IS_MPICH = 0 };
#endif

static MPI_File f;
static const char *text;

static int open_as(int amode) { return MPI_File_open(WORLD, PATH, amode, MPI_INFO_NULL, &f); }

static int view(MPI_Offset start, MPI_Datatype unit) {
    return MPI_File_set_view(f, start, unit, unit, "native", MPI_INFO_NULL);
}

/* Each function returns the outcome of the call that holds the breach. */
#define BREACH(call)                                                                                         \
    do {                                                                                                     \
        int code_ = (call);                                                                                  \
        if (code_) return code_;                                                                             \
    } while (0)

static int unequal_etypes(void) {
    OK(open_as(MPI_MODE_RDWR));
    BREACH(view(0, rank ? MPI_BYTE : MPI_INT));
    return MPI_File_write_ordered(f, text, 1, MPI_INT, IGNORE);
}

static int unequal_representations(void) {
    OK(open_as(MPI_MODE_RDWR));
    BREACH(MPI_File_set_view(f, 4 * rank, MPI_INT, MPI_INT, rank ? "native" : "external32", MPI_INFO_NULL));
    return MPI_File_write_all(f, text, 1, MPI_INT, IGNORE);
}

static int unknown_mode_bits(void) {
    BREACH(open_as(MPI_MODE_RDWR | 1 << 20));
    return MPI_File_write_ordered(f, text, 4, MPI_BYTE, IGNORE);
}

static int other_split_end(void) {
    OK(open_as(MPI_MODE_RDWR));
    static char back[4];
    OK(MPI_File_read_at_all_begin(f, 4, back, 4, MPI_BYTE));
    int code = MPI_File_read_all_end(f, back, IGNORE);
    if (code) OK(MPI_File_read_at_all_end(f, back, IGNORE));
    CHECK(!memcmp(back, BEFORE + 4, 4), "the read has not ended");
    return code;
}

static int sequential_preallocation(void) {
    OK(open_as(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL));
    return MPI_File_preallocate(f, 8);
}

static int empty_write_to_read_only(void) {
    OK(open_as(MPI_MODE_RDONLY));
    return MPI_File_write(f, text, 0, MPI_BYTE, IGNORE);
}

static int unequal_modes(void) {
    BREACH(open_as(rank ? MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE : MPI_MODE_WRONLY | MPI_MODE_CREATE));
    return rank ? MPI_SUCCESS : MPI_File_write(f, text, 4, MPI_BYTE, IGNORE);
}

static int sequential_offset(void) {
    OK(open_as(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL));
    return MPI_File_write_at(f, 4 * rank, text, 4, MPI_BYTE, IGNORE);
}

static int sequential_displacement(void) {
    OK(open_as(MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL));
    BREACH(view(4, MPI_BYTE));
    return MPI_File_write_ordered(f, text, 4, MPI_BYTE, IGNORE);
}

static int unequal_seeks(void) {
    OK(open_as(MPI_MODE_RDWR));
    BREACH(MPI_File_seek_shared(f, 4 + rank, MPI_SEEK_SET));
    return MPI_File_write_ordered(f, text, 4, MPI_BYTE, IGNORE);
}

static int part_of_an_etype(void) {
    OK(open_as(MPI_MODE_RDWR));
    OK(view(8 * rank, MPI_INT));
    BREACH(MPI_File_write(f, text, 3, MPI_BYTE, IGNORE));
    return MPI_File_write_all(f, text, 2, MPI_BYTE, IGNORE);
}

static int idle_negative_offset(void) {
    OK(open_as(MPI_MODE_RDWR));
    return MPI_File_write_at_all(f, -1, text, 0, MPI_BYTE, IGNORE);
}

static int write_to_empty_view(void) {
    MPI_Datatype nothing;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    OK(open_as(MPI_MODE_RDWR));
    OK(MPI_File_set_view(f, 0, MPI_INT, nothing, "native", MPI_INFO_NULL));
    MPI_Type_free(&nothing);
    return MPI_File_write_all(f, text, 1, MPI_INT, IGNORE);
}

#define NAMED(function) #function, function
static const struct breach {
    const char *name;
    int (*commit)(void), is_forgiven, class;
    const char *result;
} BREACHES[] = {
    {NAMED(unequal_etypes), 1, 0, "abcdABCD89:;<=>?"},
    {NAMED(unequal_representations), 1, 0, "dcbaABCD89:;<=>?"},
    {NAMED(unknown_mode_bits), IS_MPICH || IS_OPEN_MPI, MPI_ERR_AMODE, "abcdABCD89:;<=>?"},
    {NAMED(other_split_end), IS_MPICH || IS_OPEN_MPI, MPI_ERR_IO, BEFORE},
    {NAMED(sequential_preallocation), IS_MPICH || IS_OPEN_MPI, MPI_ERR_UNSUPPORTED_OPERATION, BEFORE},
    {NAMED(empty_write_to_read_only), IS_MPICH, MPI_ERR_READ_ONLY, BEFORE},
    {NAMED(unequal_modes), IS_OPEN_MPI, MPI_ERR_NOT_SAME, "abcd456789:;<=>?"},
    {NAMED(sequential_offset), IS_OPEN_MPI, MPI_ERR_UNSUPPORTED_OPERATION, "abcdABCD89:;<=>?"},
    {NAMED(sequential_displacement), IS_OPEN_MPI, MPI_ERR_ARG, "0123abcdABCD<=>?"},
    {NAMED(unequal_seeks), IS_OPEN_MPI, MPI_ERR_NOT_SAME, "0123abcdABCD<=>?"},
    {NAMED(part_of_an_etype), IS_OPEN_MPI, MPI_ERR_TYPE, "abcab567ABCAB=>?"},
    {NAMED(idle_negative_offset), IS_OPEN_MPI, MPI_ERR_ARG, BEFORE},
    {NAMED(write_to_empty_view), IS_OPEN_MPI, MPI_ERR_TYPE, BEFORE},
};

static void prepare_file(void) {
    MPI_Barrier(WORLD);
    FILE *out = rank ? NULL : fopen(PATH, "w");
    if (out) fputs(BEFORE, out), fclose(out);
    f = MPI_FILE_NULL;
    MPI_Barrier(WORLD);
}

static void try(const struct breach *breach) {
    char found[64] = "";
    prepare_file();
    int class = class_of(breach->commit());
    CHECK(class == (breach->is_forgiven ? MPI_SUCCESS : breach->class), "%s: class %d", breach->name, class);
    if (f != MPI_FILE_NULL) OK(MPI_File_close(&f));
    FILE *in = fopen(PATH, "r");
    if (in) fgets(found, sizeof found, in), fclose(in);
    CHECK(!strcmp(found, breach->is_forgiven ? breach->result : BEFORE), "%s: the file holds %s", breach->name, found);
}

/* The call fails, but a program that does not look still reads what it meant to. */
static void faulty_filetype(int first, int second, const char *expected) {
    MPI_Datatype pieces;
    char found[9] = "";
    prepare_file();
    MPI_Type_indexed(2, (int[]){4, 4}, (int[]){first, second}, MPI_BYTE, &pieces);
    MPI_Type_commit(&pieces);
    OK(open_as(MPI_MODE_RDWR));
    CHECK(class_of(MPI_File_set_view(f, 4, MPI_BYTE, pieces, "native", MPI_INFO_NULL)) == MPI_ERR_IO, "no error");
    OK(MPI_File_read_all(f, found, 8, MPI_BYTE, IGNORE));
    CHECK(!strcmp(found, expected), "read %s", found);
    OK(MPI_File_close(&f));
    MPI_Type_free(&pieces);
}

static void idle_negative_displacement(void) {
    char found[5] = "";
    OK(open_as(MPI_MODE_RDWR));
    CHECK(class_of(view(rank ? -8 : 4, MPI_BYTE)) == MPI_ERR_ARG, "no error");
    OK(MPI_File_read_all(f, found, rank ? 0 : 4, MPI_BYTE, IGNORE));
    if (rank) CHECK(class_of(MPI_File_write(f, text, 4, MPI_BYTE, IGNORE)) == MPI_ERR_ARG, "wrote before the file");
    else CHECK(!strcmp(found, "4567"), "read %s", found);
    OK(MPI_File_close(&f));
}

static void lone_sync(void) {
    OK(open_as(MPI_MODE_RDWR));
    if (rank == 0) OK(MPI_File_sync(f));
    MPI_Barrier(WORLD);
    OK(MPI_File_close(&f));
}

int main(int argc, char **argv) {
    start();
    text = rank ? "ABCD" : "abcd";
    for (const struct breach *breach = BREACHES; breach < BREACHES + sizeof BREACHES / sizeof *BREACHES; breach++) {
        if (argc == 1 || !strcmp(argv[1], breach->name)) try(breach);
        else if (!strcmp(argv[1], "list") && breach->is_forgiven && rank == 0) printf("breach %s\n", breach->name);
    }
    if (argc == 1) {
        faulty_filetype(0, 2, "45676789");
        faulty_filetype(-4, 4, "012389:;");
        idle_negative_displacement();
        if (IS_MPICH) lone_sync();
    }
    return finish(WORLD, "io_breaches");
}
