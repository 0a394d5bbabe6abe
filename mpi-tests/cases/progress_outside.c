// ranks: 2 3
// launch: -genv TUTTI_TRANSPORT auto | -genv TUTTI_TRANSPORT fabric
// Long messages and nonblocking collectives end while no rank is inside MPI. Short messages start no thread, and a
// reduction in the background rounds as its caller would.
#include "check.h"
#include "thread_count.h"
#include <fenv.h>

enum { ITEMS = 300000 };
static double sent[2 * ITEMS], received[ITEMS];

/* The standard forbids a look at a buffer in use, but nothing else shows progress without making it. */
static void stay_outside_until(double expected, const char *what) {
    volatile double *first = received, *last = received + ITEMS - 1;
    for (int naps = 0; naps < 20000 && (*first != expected || *last != expected); naps++) usleep(1000);
    CHECK(*first == expected && *last == expected, "%s stood still", what);
}

static void swap(int count, MPI_Datatype type, double value) {
    MPI_Request requests[2];
    for (int i = 0; i < 2 * ITEMS; i++) sent[i] = value;
    OK(MPI_Irecv(received, ITEMS, MPI_DOUBLE, (rank + 1) % size, 0, WORLD, &requests[0]));
    OK(MPI_Isend(sent, count, type, (rank + size - 1) % size, 0, WORLD, &requests[1]));
    stay_outside_until(value, "a message");
    OK(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
}

/* After a swap, a receive whose message has come expects a send to follow. None does. */
static void receive_alone(double value) {
    MPI_Request request;
    for (int i = 0; i < ITEMS; i++) sent[i] = value;
    OK(MPI_Barrier(WORLD));
    if (rank == 0) OK(MPI_Send(sent, ITEMS, MPI_DOUBLE, 1, 2, WORLD));
    if (rank != 1) return;
    OK(MPI_Probe(0, 2, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Irecv(received, ITEMS, MPI_DOUBLE, 0, 2, WORLD, &request));
    stay_outside_until(value, "a lone receive");
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

int main(void) {
    MPI_Datatype strided;
    MPI_Request request;
    start();
    OK(MPI_Sendrecv(sent, ITEMS, MPI_DOUBLE, (rank + 1) % size, 0, received, ITEMS, MPI_DOUBLE, (rank + size - 1) % size, 0,
                    WORLD, MPI_STATUS_IGNORE));
    int before = threads();
    OK(MPI_Irecv(received, 100, MPI_DOUBLE, rank, 1, WORLD, &request));
    OK(MPI_Send(sent, 100, MPI_DOUBLE, rank, 1, WORLD));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(threads() == before && (before == 1 || strcmp(getenv("TUTTI_TRANSPORT"), "auto")), "%d threads", threads());

    OK(MPI_Type_vector(ITEMS, 1, 2, MPI_DOUBLE, &strided));
    OK(MPI_Type_commit(&strided));
    swap(ITEMS, MPI_DOUBLE, 1);
    receive_alone(3);
    swap(1, strided, 2);

    for (int i = 0; i < ITEMS; i++) sent[i] = rank == 0 ? 1 : rank == 1 ? 0x1p-60 : 0;
    fesetround(FE_UPWARD);
    OK(MPI_Iallreduce(sent, received, ITEMS, MPI_DOUBLE, MPI_SUM, WORLD, &request));
    stay_outside_until(1 + 0x1p-52, "a reduction");
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    fesetround(FE_TONEAREST);
    CHECK(threads() == before + 1, "%d threads", threads());
    return finish(WORLD, "progress_outside");
}
