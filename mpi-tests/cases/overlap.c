// ranks: 2
// On one host, a long message is received while its sender stays outside the library.
#include "check.h"

enum { LONG = 1 << 20, MESSAGES = 6 };

int main(void) {
    start();
    int *numbers = calloc(LONG, sizeof *numbers), sender = getpid(), signal;
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    MPI_Bcast(&sender, 1, MPI_INT, 0, WORLD);
    for (int m = 0; m < MESSAGES; m++) {
        MPI_Request request;
        int wrong = 0;
        if (rank == 0) {
            for (int i = 0; i < LONG; i++) numbers[i] = i + m;
            OK(MPI_Isend(numbers, LONG, MPI_INT, 1, 0, WORLD, &request));
            sigwait(&go, &signal);
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        } else {
            OK(MPI_Recv(numbers, LONG, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
            kill(sender, SIGUSR1);
        }
        for (int i = 0; i < LONG; i++) wrong += numbers[i] != i + m;
        CHECK(!wrong, "message %d: %d wrong", m, wrong);
    }
    return finish(WORLD, "overlap");
}
