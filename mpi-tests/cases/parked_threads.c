// ranks: 2
// Threads that are blocked in receives and probes are not woken by the messages of another, and all end when theirs come.
#include "check.h"
#include <pthread.h>
#include <sys/resource.h>

enum { THREADS = 24, TRIPS = 1500 };
static _Atomic long wakes;

static void *block(void *argument) {
    int tag = (long)argument;
    struct rusage usage;
    if (tag % 2) OK(MPI_Probe(0, tag, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Recv(NULL, 0, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE));
    getrusage(RUSAGE_THREAD, &usage);
    wakes += usage.ru_nvcsw;
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    start_at(MPI_THREAD_MULTIPLE);
    for (long i = 0; i < THREADS && rank == 1; i++) pthread_create(&threads[i], NULL, block, (void *)(i + 1));
    usleep(300000);
    for (int i = 0; i < TRIPS; i++) {
        if (i % 10 == 0) usleep(2500);
        OK(MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 0, NULL, 0, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE));
    }
    for (int i = 0; i < THREADS; i++) rank ? pthread_join(threads[i], NULL) : MPI_Send(NULL, 0, MPI_INT, 1, i + 1, WORLD);
    /* Each sleeps again after every tenth trip if all are woken, and some tens of times for its own naps. */
    CHECK(wakes < THREADS * TRIPS / 10 / 2 + TRIPS, "%ld wakes", (long)wakes);
    return finish(WORLD, "parked_threads");
}
