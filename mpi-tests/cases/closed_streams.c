// ranks: 3
// runs: 0 | 1
// launch: | -genv TUTTI_TRANSPORT fabric -genv FI_PROVIDER tcp
// abis: standard
// No descriptor of the library's takes the number of a standard stream that the program has closed, so what the
// program still prints goes nowhere. Arg: they are closed 0 before MPI_Init, 1 after it.
#include "check.h"
#include <errno.h>
#include <fcntl.h>

static const char *taken_by;

static void expect_closed(const char *after) {
    for (int fd = 0; fd < 3; fd++)
        if (!taken_by && !(write(fd, "", 0) == -1 && errno == EBADF && read(fd, &(char){0}, 0) == -1)) taken_by = after;
}

int main(int argc, char **argv) {
    int saved[3], is_early = !arg(argc, argv, 1, 0), one = 1, sum, *base;
    MPI_Win window;
    MPI_File file;
    for (int fd = 0; fd < 3; fd++) saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 100);
    for (int fd = 0; fd < 3 && is_early; fd++) close(fd);
    start();
    for (int fd = 0; fd < 3 && !is_early; fd++) close(fd);
    expect_closed("MPI_Init");
    for (int i = 0; i < 300; i++) OK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD));
    usleep(rank * 20000);
    OK(MPI_Barrier(WORLD));
    expect_closed("collectives");
    OK(MPI_Win_allocate(4096, 4, MPI_INFO_NULL, WORLD, &base, &window));
    expect_closed("MPI_Win_allocate");
    OK(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    OK(MPI_File_write_shared(file, &one, 1, MPI_INT, MPI_STATUS_IGNORE));
    expect_closed("MPI_File_open");
    char port[MPI_MAX_PORT_NAME];
    OK(MPI_Open_port(MPI_INFO_NULL, port));
    expect_closed("MPI_Open_port");
    MPI_Close_port(port);
    MPI_File_close(&file);
    MPI_Win_free(&window);
    for (int fd = 0; fd < 3; fd++) dup2(saved[fd], fd);
    CHECK(!taken_by, "a standard descriptor is in use after %s", taken_by);
    return finish(WORLD, "closed_streams");
}
