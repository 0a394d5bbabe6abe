// ranks: 2
// runs: 0 | 1 | 2
// abis: standard
// An operation that both ranks have started ends although rank 0 only makes calls in which it never has to wait.
// Arg: those calls are 0 collectives, 1 short sends, 2 short sends that are started and waited for.
#include "check.h"
#include <stdatomic.h>

enum { N = 1 << 15, MOST_STEPS = 3000 };

/* Through shared memory, so that the ranks can keep in step without the library. */
static struct {
    atomic_int reached, may_go_on, is_done;
} *words;

static void step(int mode, int number) {
    int word = 0;
    MPI_Request request;
    if (mode == 0) OK(MPI_Bcast(&word, 1, MPI_INT, 1, WORLD));
    else if (rank == 1) OK(MPI_Recv(&word, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE));
    else if (mode == 1) OK(MPI_Send(&number, 1, MPI_INT, 1, 1, WORLD));
    else OK(MPI_Isend(&number, 1, MPI_INT, 1, 1, WORLD, &request) || MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void await(atomic_int *word, int value) {
    while (*word < value) usleep(50);
}

static void outlast(int mode, MPI_Request *request) {
    int done = 0, steps = 0;
    do {
        steps++;
        // Whoever receives in this step comes second, so neither waits.
        if (rank == 1) {
            if (mode != 0) await(&words->reached, steps);
            step(mode, steps);
            OK(MPI_Test(request, &done, MPI_STATUS_IGNORE));
            if (done || steps == MOST_STEPS) words->is_done = steps;
            words->may_go_on = steps;
            if (mode == 0) await(&words->reached, steps);
        } else {
            if (mode == 0) await(&words->may_go_on, steps);
            step(mode, steps);
            words->reached = steps;
            await(&words->may_go_on, steps);
        }
    } while (words->is_done != steps);
    CHECK(rank == 0 || done, "not complete after %d steps", steps);
    OK(MPI_Wait(request, MPI_STATUS_IGNORE));
    MPI_Barrier(WORLD);
    if (rank == 0) words->reached = words->may_go_on = words->is_done = 0;
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    static double from[2 * N], to[2 * N];
    int mode = arg(argc, argv, 1, 0), unit;
    MPI_Aint bytes;
    MPI_Win window;
    MPI_Datatype strided;
    MPI_Request request;
    start();
    OK(MPI_Win_allocate_shared(rank ? 0 : sizeof *words, 1, MPI_INFO_NULL, WORLD, &words, &window));
    OK(MPI_Win_shared_query(window, 0, &bytes, &unit, &words));
    MPI_Type_vector(N, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    for (int i = 0; i < 300; i++) MPI_Barrier(WORLD);

    OK(rank ? MPI_Irecv(to, N, MPI_DOUBLE, 0, 0, WORLD, &request) : MPI_Isend(from, 1, strided, 1, 0, WORLD, &request));
    outlast(mode, &request);
    OK(MPI_Iallreduce(from, to, 2 * N, MPI_DOUBLE, MPI_SUM, WORLD, &request));
    outlast(mode, &request);
    OK(rank ? MPI_Issend(from, 1, MPI_DOUBLE, 0, 0, WORLD, &request) : MPI_Irecv(to, 1, MPI_DOUBLE, 1, 0, WORLD, &request));
    outlast(mode, &request);

    MPI_Type_free(&strided);
    MPI_Win_free(&window);
    return finish(WORLD, "progress_unwaiting");
}
