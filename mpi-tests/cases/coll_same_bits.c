// ranks: 3 5
// abis: standard
// A reduction has the same bits on every duplicate of a communicator, also on those that get no slots.
#include "check.h"

enum { COMMS = 132, LONG = 3001, SHORT = 50, FORMS = 5 };

static void subtract(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((double *)inout)[i] = ((double *)in)[i] - 0.3 * ((double *)inout)[i];
}

int main(void) {
    static double mine[LONG], first[FORMS][LONG], later[FORMS][LONG];
    MPI_Comm comms[COMMS];
    MPI_Op op;
    start();
    MPI_Op_create(subtract, 0, &op);
    for (int i = 0; i < LONG; i++) mine[i] = 1.0 / (3 + 7 * rank + i);
    for (int c = 0; c < COMMS; c++) {
        double (*sums)[LONG] = c ? later : first;
        OK(MPI_Comm_dup(WORLD, &comms[c]));
        memset(sums, 0, sizeof first);
        OK(MPI_Allreduce(mine, sums[0], SHORT, MPI_DOUBLE, MPI_SUM, comms[c]));
        if (c > 0 && c < COMMS - 3) continue;
        OK(MPI_Allreduce(mine, sums[1], LONG, MPI_DOUBLE, MPI_SUM, comms[c]));
        OK(MPI_Reduce(mine, sums[2], SHORT, MPI_DOUBLE, op, size - 1, comms[c]));
        OK(MPI_Reduce(mine, sums[3], LONG, MPI_DOUBLE, MPI_PROD, 1, comms[c]));
        OK(MPI_Allreduce(mine, sums[4], LONG, MPI_DOUBLE, op, comms[c]));
        for (int form = 0; form < FORMS; form++)
            CHECK(!memcmp(sums[form], first[form], sizeof mine), "form %d has other bits on duplicate %d", form, c);
    }
    for (int c = 0; c < COMMS; c++) MPI_Comm_free(&comms[c]);
    MPI_Op_free(&op);
    return finish(WORLD, "coll_same_bits");
}
