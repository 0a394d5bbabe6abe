// Two ranks share memory in every way that one host offers.
// Built with -no-pie, so that a copy from the wrong process finds an array at the same address.
#include "check.h"
enum { N = 1 << 18 };
static int out[N], in[N], exposed[N];
int main(void) {
    int *base, *theirs, unit, wrong = 0;
    MPI_Aint bytes;
    MPI_Win shared, window;
    start();
    for (int i = 0; i < N; i++) out[i] = exposed[i] = rank + 1;
    for (int round = 0; round < 4; round++) {
        memset(in, 0, sizeof in);
        MPI_Barrier(WORLD);
        if (rank == 0) OK(MPI_Send(out, N, MPI_INT, 1, 0, WORLD));
        if (rank == 1) OK(MPI_Recv(in, N, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        for (int i = 0; i < N; i++) wrong += in[i] != rank;
    }
    OK(MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, WORLD, &window));
    MPI_Win_fence(0, window);
    OK(MPI_Get(in, N, MPI_INT, !rank, 0, N, MPI_INT, window));
    MPI_Win_fence(0, window);
    for (int i = 0; i < N; i++) wrong += in[i] != !rank + 1;
    OK(MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, WORLD, &base, &shared));
    *base = rank + 1;
    for (int i = 0; i < 300; i++) OK(MPI_Barrier(WORLD));
    OK(MPI_Win_shared_query(shared, !rank, &bytes, &unit, &theirs));
    CHECK(!wrong && *theirs == !rank + 1, "%d items are wrong", wrong);
    MPI_Win_free(&shared);
    MPI_Win_free(&window);
    return finish(WORLD, "shares");
}
