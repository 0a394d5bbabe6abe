// ranks: 1 5
// Without --ft or deaths: nonblocking agreements and shrinks overlap, in any order across communicators,
// and outlive MPI_Comm_free. The results kept for late askers do not pile up.
#include "ft.h"

enum { AT_ONCE = 8, CHURN = 1500, MOST_KIB = 256 };

static void overlapping(void) {
    MPI_Comm c[2], shrunken[2];
    MPI_Request requests[2][AT_ONCE + 1];
    int flags[2][AT_ONCE], sum;
    for (int k = 0; k < 2; k++) OK(MPI_Comm_dup(WORLD, &c[k]));
    for (int turn = 0; turn < 2; turn++) {
        int k = (turn + rank) % 2;
        for (int i = 0; i < AT_ONCE; i++) {
            flags[k][i] = ~(1u << (31 - rank - i - k));
            OK(MPIX_Comm_iagree(c[k], &flags[k][i], &requests[k][i]));
        }
        OK(MPIX_Comm_ishrink(c[k], &shrunken[k], &requests[k][AT_ONCE]));
        OK(MPI_Comm_free(&c[k]));
    }
    for (int k = 0; k < 2; k++) {
        OK(MPI_Waitall(AT_ONCE + 1, requests[k], MPI_STATUSES_IGNORE));
        for (int i = 0; i < AT_ONCE; i++)
            CHECK(flags[k][i] == (int)~(((1u << size) - 1) << (32 - size - i - k)), "flag %d is %x", i, flags[k][i]);
        OK(MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, shrunken[k]));
        CHECK(sum == size, "%d ranks left", sum);
        /* It inherits the error handler. */
        FAILS(MPI_ERR_RANK, MPI_Send(NULL, 0, MPI_INT, size, 0, shrunken[k]));
        OK(MPI_Comm_free(&shrunken[k]));
    }
}

static long churn(void) {
    for (int i = 0; i < CHURN; i++) {
        MPI_Comm c;
        OK(MPI_Comm_dup(WORLD, &c));
        meet(c);
        OK(MPI_Comm_free(&c));
    }
    return rss_kib();
}

int main(void) {
    start();
    overlapping();
    long before = churn(), growth = churn() - before;
    CHECK(growth < MOST_KIB, "grew by %ld KiB", growth);
    FAILS(MPI_ERR_ARG, MPIX_Comm_agree(WORLD, NULL));
    FAILS(MPI_ERR_ARG, MPIX_Comm_shrink(WORLD, NULL));
    FAILS(MPI_ERR_COMM, MPIX_Comm_agree(MPI_COMM_NULL, &(int){1}));
    return finish(WORLD, "ft_agree");
}
