/* Preloaded into a benchmark written by others, this prints "# hops FIRST LAST": the microseconds of a cache line's hop
 * just after MPI_Init and just before MPI_Finalize. It wraps no call that is timed. */
#include "hop.h"

static double first;

static int begin(int error) {
    MPI_Comm_rank(WORLD, &rank);
    share_line();
    first = hop();
    return error;
}

int MPI_Init(int *argc, char ***argv) { return begin(PMPI_Init(argc, argv)); }

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return begin(PMPI_Init_thread(argc, argv, required, provided));
}

int MPI_Finalize(void) {
    double last = hop();
    if (rank == 0) printf("# hops %.4f %.4f\n", first, last);
    return PMPI_Finalize();
}
