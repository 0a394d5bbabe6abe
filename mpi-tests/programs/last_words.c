/* last_words END: rank 0 prints 5000 lines, in several ways and without a flush. Then the job meets its end. */
#include "check.h"

int main(int argc, char **argv) {
    int is_first = !atoi(getenv("PMI_RANK"));
    for (int line = 0; is_first && line < 5000; line++) {
        if (line == 2 && strcmp(argv[1], "early")) start();
        printf(line % 2 ? "%d\n" : "%d", line);
        if (line % 2 == 0) putchar('\n');
    }
    if (!strcmp(argv[1], "early")) raise(SIGKILL);
    if (!is_first) start();
    MPI_Barrier(WORLD);
    if (!strcmp(argv[1], "abort") && rank == 1) MPI_Abort(WORLD, 3);
    if (!strcmp(argv[1], "exit") && rank == 1) exit(1);
    if (!strcmp(argv[1], "kill") && rank == 0) raise(SIGKILL);
    for (;;) pause();
}
