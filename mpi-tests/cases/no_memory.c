// ranks: 2
// abis: standard
// Calls that need more memory than there is give MPI_ERR_NO_MEM, and the program goes on.
#include "check.h"
#include <sys/resource.h>

enum { BYTES = 200 << 20, INTS = BYTES / sizeof(int) };

#define LACKS(call)                                                                                          \
    do {                                                                                                     \
        int c_ = class_of(call);                                                                             \
        CHECK(c_ == MPI_ERR_NO_MEM, "class %d from %s", c_, #call);                                          \
    } while (0)

static void leave_only(long bytes) {
    long pages = 0;
    FILE *f = fopen("/proc/self/statm", "r");
    if (fscanf(f, "%ld", &pages) != 1) abort();
    fclose(f);
    rlim_t limit = pages * sysconf(_SC_PAGESIZE) + bytes;
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
}

int main(void) {
    MPI_Comm comm;
    MPI_Datatype spaced, type;
    MPI_Request request;
    start();
    int *data = calloc(2, BYTES), room = BYTES + MPI_BSEND_OVERHEAD;
    void *attached = malloc(room), *block;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 300; i++) MPI_Barrier(comm);
    MPI_Buffer_attach(attached, room);
    leave_only(BYTES / 2);

    LACKS(MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &block));
    LACKS(MPI_Bsend(data, INTS, MPI_INT, rank, 0, WORLD));
    LACKS(MPI_Sendrecv_replace(data, INTS, MPI_INT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE));
    LACKS(MPI_Type_indexed(INTS, data, data, MPI_INT, &type));
    LACKS(MPI_Type_create_indexed_block(INTS, 1, data, MPI_INT, &type));
    LACKS(MPI_Precv_init(data, INTS, 1, MPI_INT, !rank, 0, WORLD, MPI_INFO_NULL, &request));
    LACKS(MPI_Allreduce(MPI_IN_PLACE, data, INTS, spaced, MPI_SUM, comm));

    MPI_Buffer_detach(&attached, &room);
    MPI_Comm_free(&comm);
    MPI_Type_free(&spaced);
    return finish(WORLD, "no_memory");
}
