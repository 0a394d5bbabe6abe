// Two ranks make the mistake on a file or a window that the argument names. Rank 1 is the odd one.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NO_INFO MPI_INFO_NULL
#define IGNORE MPI_STATUS_IGNORE
#define ON(name) if (!strcmp(mistake, name))
static const int WRITING = MPI_MODE_CREATE | MPI_MODE_RDWR;
static int odd, data[4];

static void on_file(const char *mistake) {
    MPI_File file;
    MPI_Request request;
    ON("open") odd ? MPI_Barrier(WORLD) : MPI_File_open(WORLD, "data", WRITING, NO_INFO, &file);
    ON("amode") MPI_File_open(WORLD, "data", odd ? MPI_MODE_RDONLY : WRITING, NO_INFO, &file);
    ON("name") MPI_File_open(WORLD, odd ? "out.1" : "out.0", WRITING, NO_INFO, &file);
    if (odd && symlink("da\033ta", "link")) MPI_Abort(WORLD, 2);
    MPI_File_open(WORLD, odd ? "./link" : "ufs:da\033ta", WRITING, NO_INFO, &file);
    ON("direction") (odd ? MPI_File_read_all(file, data, 1, MPI_INT, IGNORE)
                         : MPI_File_write_all(file, data, 1, MPI_INT, IGNORE));
    ON("skipped") if (!odd) MPI_File_write_ordered(file, data, 1, MPI_INT, IGNORE);
    ON("nonblocking") odd ? MPI_File_sync(file) : MPI_File_iwrite_all(file, data, 1, MPI_INT, &request);
    ON("split") odd ? MPI_File_set_info(file, NO_INFO) : MPI_File_write_all_begin(file, data, 1, MPI_INT);
    ON("size") MPI_File_set_size(file, 8 + odd);
    ON("preallocate") MPI_File_preallocate(file, 8 + odd);
    ON("atomicity") MPI_File_set_atomicity(file, odd);
    ON("whence") MPI_File_seek_shared(file, 0, odd ? MPI_SEEK_END : MPI_SEEK_SET);
    ON("datarep") MPI_File_set_view(file, 0, MPI_INT, MPI_INT, odd ? "external32" : "native", NO_INFO);
    ON("etype") MPI_File_set_view(file, 0, odd ? MPI_SHORT : MPI_INT, odd ? MPI_SHORT : MPI_INT, "native", NO_INFO);
    // None of this is a mistake: views and amounts may differ, and so may the words for truth.
    MPI_File_set_view(file, 16 * odd, MPI_INT, MPI_INT, "external32", NO_INFO);
    MPI_File_set_atomicity(file, 1 + odd);
    MPI_File_write_all(file, data, 4 * odd, MPI_INT, IGNORE);
    ON("data") if (odd) MPI_File_write(file, data, 2, MPI_FLOAT, IGNORE);
    MPI_File_close(&file);
}

static void on_window(const char *mistake) {
    MPI_Win window;
    int *base;
    ON("create") (odd ? MPI_Win_create_dynamic(NO_INFO, WORLD, &window)
                      : MPI_Win_create(data, 4, 4, NO_INFO, WORLD, &window));
    MPI_Win_allocate(16 + 16 * odd, 4, NO_INFO, WORLD, &base, &window);
    MPI_Win_set_name(window, "halo");
    ON("assertion") MPI_Win_fence(odd ? MPI_MODE_NOPRECEDE : 0, window);
    MPI_Win_fence(MPI_MODE_NOPRECEDE | (odd ? MPI_MODE_NOSTORE : 0), window);
    ON("put") if (odd) MPI_Put(data, 2, MPI_INT, 0, 0, 1, MPI_DOUBLE, window);
    ON("get") if (odd) MPI_Get(data, 2, MPI_FLOAT, 0, 0, 2, MPI_INT, window);
    MPI_Put(data, 2, MPI_INT, !odd, 2, 8, MPI_BYTE, window);
    ON("preceded") MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    ON("unfenced") MPI_Win_free(&window);
    MPI_Win_fence(0, window);
    ON("fence") if (!odd) MPI_Win_fence(0, window);
    ON("rank") if (odd) MPI_Win_lock(MPI_LOCK_SHARED, 7, 0, window);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &odd);
    on_file(argv[1]);
    on_window(argv[1]);
    return MPI_Finalize();
}
