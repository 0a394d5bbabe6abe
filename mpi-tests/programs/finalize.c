/* Ranks die at seeded instants around the last agreement and MPI_Finalize, while the others free the
 * communicator and leave. Those that get out print what they decided.
 *
 *   finalize SEED VICTIMS     VICTIMS is a bit mask */
#include "ft.h"

int main(int argc, char **argv) {
    start();
    unsigned state = arg(argc, argv, 1, 1) + 7919 * rank;
    int is_victim = arg(argc, argv, 2, 1) >> rank & 1, flag = ~(1 << rank);
    MPI_Comm c;
    OK(MPI_Comm_dup(WORLD, &c));
    meet(WORLD);
    if (is_victim) die_in(rand_r(&state) % (100 << rand_r(&state) % 6));
    int e = class_of(MPIX_Comm_agree(c, &flag));
    OK(MPI_Comm_free(&c));
    OK(MPI_Finalize());
    if (!is_victim && !bad) printf("votes %d, class %d\n", ~flag, e);
    return bad;
}
