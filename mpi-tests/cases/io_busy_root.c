// ranks: 3
// launch: -genv TUTTI_TRANSPORT auto | -launcher fork -hosts a,b
// The shared file pointer moves while rank 0 stays out of MPI, and leaves no file beside the user's. On one host it
// needs no thread.
#include "check.h"
#include <dirent.h>
#include <sys/stat.h>

#define FOLDER "records.d"
#define PATH FOLDER "/records"

enum { RECORDS = 20, PATIENCE_MS = 30000 };

static int entries(const char *folder) {
    int count = 0;
    DIR *listing = opendir(folder);
    for (struct dirent *entry; (entry = readdir(listing));)
        count += strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..");
    closedir(listing);
    return count;
}

static void await_size(long bytes) {
    struct stat about = {0};
    for (int waited = 0; waited < PATIENCE_MS && (stat(PATH, &about) || about.st_size < bytes); waited++) usleep(1000);
    CHECK(about.st_size == bytes, "the others wrote %ld of %ld bytes", (long)about.st_size, bytes);
}

int main(void) {
    MPI_File f;
    MPI_Comm host;
    MPI_Offset position;
    int neighbours;
    start();
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    mkdir(FOLDER, 0700);
    int threads = entries("/proc/self/task");
    OK(MPI_File_open(WORLD, PATH, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f));
    if (rank == 0) await_size((size - 1) * RECORDS * sizeof rank);
    for (int i = 0; i < RECORDS && rank; i++) OK(MPI_File_write_shared(f, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(entries(FOLDER) == 1, "there is another file");
    CHECK(entries("/proc/self/task") == threads || (rank == 0 && neighbours < size), "a thread was started");
    MPI_Barrier(WORLD);
    OK(MPI_File_get_position_shared(f, &position));
    CHECK(position == (size - 1) * RECORDS * sizeof rank, "the pointer is at %lld", (long long)position);
    OK(MPI_File_close(&f));
    return finish(WORLD, "io_busy_root");
}
