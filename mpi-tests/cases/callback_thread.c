// ranks: 2
// launch: -genv TUTTI_SINGLE_COPY off
// A reduction's function runs on the program's own thread, although a window has started the progress thread.
#include "check.h"
#include "thread_count.h"
#include <pthread.h>

static pthread_t own;
static _Atomic int elsewhere;

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    elsewhere += !pthread_equal(pthread_self(), own);
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

int main(void) {
    static _Atomic int cell;
    int mine = 10, sum = 0;
    MPI_Win window;
    MPI_Op op;
    MPI_Request request;
    start();
    own = pthread_self();
    OK(MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, WORLD, &window));
    CHECK(threads() > 1, "no progress thread has started");
    MPI_Op_create(add, 1, &op);
    // Rank 1's operand reaches rank 0 while that is outside the library, and before the two puts that end its stay.
    if (rank == 1) OK(MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Iallreduce(&mine, &sum, 1, MPI_INT, op, WORLD, &request));
    if (rank == 0) OK(MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD));
    for (int put = 1; rank == 1 && put <= 2; put++) {
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
        OK(MPI_Put(&put, 1, MPI_INT, 0, 0, 1, MPI_INT, window));
        OK(MPI_Win_unlock(0, window));
    }
    while (rank == 0 && cell < 2) usleep(1000);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(!elsewhere && sum == 20, "the function ran %d times on another thread, and gave %d", elsewhere, sum);
    MPI_Op_free(&op);
    MPI_Win_free(&window);
    return finish(WORLD, "callback_thread");
}
