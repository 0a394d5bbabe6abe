// ranks: 2
// launch: -genv TUTTI_TRANSPORT auto | -launcher fork -hosts a,b
// A data call that finds no memory fails with MPI_ERR_NO_MEM, and the file goes on working. A file never takes the
// number of a standard stream that the program has closed.
#include "check.h"
#include <fcntl.h>
#include <sys/resource.h>

#define IGNORE MPI_STATUS_IGNORE

enum { MIB = 1 << 20, BYTES = 96 * MIB };

static MPI_File f;
static char *data;
static struct rlimit plenty;

static void open_file(const char *representation, MPI_Datatype filetype, MPI_Info hints) {
    int amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    OK(MPI_File_open(WORLD, "io_scarcity.dat", amode, hints, &f));
    OK(MPI_File_set_view(f, rank * 4096, MPI_BYTE, filetype, representation, MPI_INFO_NULL));
}

static void leave_room_for(long bytes) {
    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(fscanf(sizes, "%ld", &pages) == 1, "no size");
    fclose(sizes);
    setrlimit(RLIMIT_AS, &(struct rlimit){pages * getpagesize() + bytes, plenty.rlim_max});
}

static void recover_and_close(void) {
    char back = 0;
    setrlimit(RLIMIT_AS, &plenty);
    OK(MPI_File_write_at_all(f, 0, "x", 1, MPI_CHAR, IGNORE));
    OK(MPI_File_read_at_all(f, 0, &back, 1, MPI_CHAR, IGNORE));
    CHECK(back == 'x', "read %d after the shortage", back);
    OK(MPI_File_close(&f));
}

static void atomic_conversion(void) {
    open_file("external32", MPI_BYTE, MPI_INFO_NULL);
    OK(MPI_File_set_atomicity(f, 1));
    leave_room_for(16 * MIB);
    CHECK(class_of(MPI_File_write(f, data, BYTES / 4, MPI_INT, IGNORE)) == MPI_ERR_NO_MEM, "a write had memory");
    CHECK(class_of(MPI_File_read_all(f, data, BYTES / 4, MPI_INT, IGNORE)) == MPI_ERR_NO_MEM, "a read had memory");
    recover_and_close();
}

/* Rank 0 aggregates. Rank 1 sends it or gets from it a whole window, for which it needs no memory. */
static void two_phase(void) {
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_nodes", "1");
    MPI_Info_set(hints, "cb_buffer_size", "134217728");
    MPI_Info_set(hints, "romio_cb_write", "enable");
    MPI_Info_set(hints, "romio_cb_read", "enable");
    open_file("native", MPI_BYTE, hints);
    MPI_Info_free(&hints);
    int count = rank ? BYTES : 1;
    if (rank == 0) leave_room_for(16 * MIB);
    CHECK(class_of(MPI_File_write_at_all(f, 0, data, count, MPI_BYTE, IGNORE)) == MPI_ERR_NO_MEM, "it had buffers");
    setrlimit(RLIMIT_AS, &plenty);
    if (rank == 1) leave_room_for(64 * MIB);
    data[BYTES - 1] = 'y';
    OK(MPI_File_write_at_all(f, 0, data, count, MPI_BYTE, IGNORE));
    data[BYTES - 1] = 0;
    OK(MPI_File_read_at_all(f, 0, data, count, MPI_BYTE, IGNORE));
    CHECK(rank == 0 || data[BYTES - 1] == 'y', "the last byte is lost");
    recover_and_close();
}

static void closed_streams(void) {
    MPI_Datatype pieces;
    MPI_Type_vector(4, 4096, 8192, MPI_BYTE, &pieces);
    MPI_Type_commit(&pieces);
    int saved[3], taken = 0;
    for (int fd = 0; fd < 3; fd++) saved[fd] = fcntl(fd, F_DUPFD, 3), close(fd);
    open_file("native", pieces, MPI_INFO_NULL);
    OK(MPI_File_write_all(f, data, 4 * 4096, MPI_BYTE, IGNORE));
    for (int fd = 0; fd < 3; fd++) taken += write(fd, "", 0) == 0;
    OK(MPI_File_close(&f));
    for (int fd = 0; fd < 3; fd++) dup2(saved[fd], fd), close(saved[fd]);
    CHECK(!taken, "%d standard streams led to a file", taken);
    MPI_Type_free(&pieces);
}

int main(void) {
    start();
    getrlimit(RLIMIT_AS, &plenty);
    data = calloc(BYTES, 1);
    atomic_conversion();
    two_phase();
    closed_streams();
    return finish(WORLD, "io_scarcity");
}
