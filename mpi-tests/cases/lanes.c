// ranks: 1 2 3
// Threads on communicators of their own share a derived type, complete requests of two lanes at once, get their errors,
// and free a communicator that a request still uses. A thread that waits on one lane keeps the others moving.
#include "check.h"
#include "counters.h"
#include <pthread.h>

enum { THREADS = 4, ROUNDS = 300, ITEMS = 20000 };
static MPI_Comm comms[THREADS], extras[THREADS];
static MPI_Datatype every_other;

static void swap(long thread, int round, int *sent, int *received) {
    int items = round % 50 ? 1 + round % 17 : ITEMS, next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Comm second = round % 3 ? comms[thread] : extras[thread];
    MPI_Request requests[4];
    int note = round, heard = -1;
    for (int i = 0; i < items; i++) sent[2 * i] = thread + round + i;
    OK(MPI_Irecv(received, items, MPI_INT, previous, 0, comms[thread], &requests[0]));
    OK(MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, 1, second, &requests[1]));
    OK(MPI_Isend(sent, items, every_other, next, 0, comms[thread], &requests[2]));
    OK(MPI_Issend(&note, 1, MPI_INT, next, 1, second, &requests[3]));
    if (round % 2) OK(MPI_Waitall(4, requests, (MPI_Status[4]){0}));
    for (int index = 0, flag; index != MPI_UNDEFINED || !flag;) OK(MPI_Testany(4, requests, &index, &flag, MPI_STATUS_IGNORE));
    CHECK(heard == round && received[items - 1] == thread + round + items - 1, "round %d", round);
}

/* Only the wait on the second communicator can answer the handshake on the first. */
static void wait_elsewhere(long thread) {
    MPI_Request request;
    if (rank == 0 && size > 1) {
        OK(MPI_Ssend(NULL, 0, MPI_INT, 1, 2, comms[thread]));
        OK(MPI_Send(NULL, 0, MPI_INT, 1, 2, extras[thread]));
    } else if (rank == 1) {
        OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 2, comms[thread], &request));
        OK(MPI_Probe(0, 2, extras[thread], MPI_STATUS_IGNORE));
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 2, extras[thread], MPI_STATUS_IGNORE));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
}

static void truncate_on_freed(long thread) {
    MPI_Request request;
    int two[2] = {1, 2}, one;
    OK(MPI_Irecv(&one, 1, MPI_INT, rank, 3, extras[thread], &request));
    OK(MPI_Send(two, 2, MPI_INT, rank, 3, extras[thread]));
    OK(MPI_Comm_free(&extras[thread]));
    CHECK(class_of(MPI_Wait(&request, MPI_STATUS_IGNORE)) == MPI_ERR_TRUNCATE, "no truncation");
    CHECK(class_of(MPI_Send(two, 1, MPI_INT, size, 0, comms[thread])) == MPI_ERR_RANK, "no error");
}

static void *work(void *argument) {
    int *sent = calloc(2 * ITEMS, sizeof *sent), *received = calloc(ITEMS, sizeof *received);
    for (int round = 0; round < ROUNDS; round++) swap((long)argument, round, sent, received);
    wait_elsewhere((long)argument);
    truncate_on_freed((long)argument);
    free(sent), free(received);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    start_at(MPI_THREAD_MULTIPLE);
    CHECK(variable("lanes") == 1, "%llu lanes at first", variable("lanes"));
    for (int i = 0; i < THREADS; i++) OK(MPI_Comm_dup(WORLD, &comms[i]));
    CHECK(variable("lanes") == 1 + THREADS, "%llu lanes", variable("lanes"));
    for (int i = 0; i < THREADS; i++) OK(MPI_Comm_dup(WORLD, &extras[i]));
    OK(MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other));
    OK(MPI_Type_commit(&every_other));
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return finish(WORLD, "lanes");
}
