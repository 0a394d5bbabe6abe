// ranks: 256
// abis: mpich
// An alltoall and an allreduce, blocking and not, fit in 4 MiB for each rank. Shared pages count once.
#include "check.h"

enum { EACH = 100, LIMIT_KIB = 4096 };

static long proportional_kib(void) {
    long kib = -1;
    char line[200];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file) && sscanf(line, "Pss: %ld", &kib) != 1) {}
    fclose(file);
    return kib;
}

int main(void) {
    start();
    int *in = malloc(size * EACH * sizeof *in), *out = malloc(size * EACH * sizeof *out);
    MPI_Request request;
    for (int i = 0; i < size * EACH; i++) in[i] = rank * size * EACH + i;
    for (int blocking = 0; blocking < 2; blocking++) {
        memset(out, 0, size * EACH * sizeof *out);
        if (blocking) OK(MPI_Alltoall(in, EACH, MPI_INT, out, EACH, MPI_INT, WORLD));
        if (!blocking) OK(MPI_Ialltoall(in, EACH, MPI_INT, out, EACH, MPI_INT, WORLD, &request));
        if (!blocking) OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < size * EACH; i++)
            CHECK(out[i] == (i / EACH * size + rank) * EACH + i % EACH, "alltoall item %d is %d", i, out[i]);

        if (blocking) OK(MPI_Allreduce(in, out, size * EACH, MPI_INT, MPI_MAX, WORLD));
        if (!blocking) OK(MPI_Iallreduce(in, out, size * EACH, MPI_INT, MPI_MAX, WORLD, &request));
        if (!blocking) OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < size * EACH; i++)
            CHECK(out[i] == (size - 1) * size * EACH + i, "allreduce item %d is %d", i, out[i]);
    }
    long mine = proportional_kib(), all;
    OK(MPI_Allreduce(&mine, &all, 1, MPI_LONG, MPI_SUM, WORLD));
    CHECK(mine > 0 && (size < 256 || all <= (long)size * LIMIT_KIB), "%ld KiB here, %ld in all", mine, all);
    return finish(WORLD, "coll_crowd total_mib=%ld", all / 1024);
}
