// ranks: 2 11
// Without --ft or deaths: a revocation reaches a rank that has yet to make the communicator, passes through
// ranks that have freed it, ends pending operations and spares other communicators.
#include "ft.h"

static int is_revoked(MPI_Comm comm) {
    int flag = -1;
    OK(MPIX_Comm_is_revoked(comm, &flag));
    return flag;
}

static void before_creation(void) {
    MPI_Comm c;
    if (rank == 0) {
        OK(MPI_Comm_dup(WORLD, &c));
        OK(MPIX_Comm_revoke(c));
    }
    OK(MPI_Barrier(WORLD));
    if (rank != 0) OK(MPI_Comm_dup(WORLD, &c));
    FAILS(MPIX_ERR_REVOKED, MPI_Recv(NULL, 0, MPI_INT, 0, 0, c, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&c));
}

/* With 11 ranks, rank 5 is not among those that rank 0 tells itself. */
static void after_freeing(void) {
    MPI_Comm c;
    OK(MPI_Comm_dup(WORLD, &c));
    if (rank != 0 && rank != size / 2) OK(MPI_Comm_free(&c));
    OK(MPI_Barrier(WORLD));
    if (rank == 0) OK(MPIX_Comm_revoke(c));
    if (rank == size / 2) FAILS(MPIX_ERR_REVOKED, MPI_Probe(MPI_ANY_SOURCE, 0, c, MPI_STATUS_IGNORE));
    if (c != MPI_COMM_NULL) OK(MPI_Comm_free(&c));
    OK(MPI_Barrier(WORLD));
}

static void pending_and_later_operations(void) {
    enum { LONG = 1 << 20 };
    static char data[LONG];
    MPI_Comm c, child, sibling;
    MPI_Request requests[3];
    int next = (rank + 1) % size, flag = ~(1 << rank);
    OK(MPI_Comm_dup(WORLD, &c));
    OK(MPI_Comm_dup(c, &child));
    OK(MPI_Irecv(data, 1, MPI_CHAR, MPI_ANY_SOURCE, 1, c, &requests[0]));
    OK(MPI_Issend(data + 1, 1, MPI_CHAR, next, 2, c, &requests[1]));
    OK(MPI_Issend(data + 1, LONG - 1, MPI_CHAR, next, 3, c, &requests[2]));
    CHECK(!is_revoked(c), "revoked too soon");
    OK(MPI_Barrier(WORLD));
    if (rank % 2) OK(MPIX_Comm_revoke(c));
    while (!is_revoked(c)) usleep(100);
    for (int i = 0; i < 3; i++) FAILS(MPIX_ERR_REVOKED, MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    FAILS(MPIX_ERR_REVOKED, MPI_Send(data, 1, MPI_CHAR, next, 0, c));
    FAILS(MPIX_ERR_REVOKED, MPI_Barrier(c));
    FAILS(MPIX_ERR_REVOKED, MPI_Comm_dup(c, &sibling));
    OK(MPIX_Comm_revoke(c));
    OK(MPIX_Comm_agree(c, &flag));
    CHECK(flag == ~((1 << size) - 1), "agree flag %x", flag);
    OK(MPI_Barrier(child));
    shrink(&c);
    CHECK(!is_revoked(c), "a shrunken communicator is revoked");
    OK(MPI_Barrier(c));
    OK(MPI_Comm_free(&c));
    OK(MPI_Comm_free(&child));
}

static void alone(void) {
    MPI_Comm comm;
    MPI_Request request;
    OK(MPI_Comm_dup(MPI_COMM_SELF, &comm));
    OK(MPIX_Comm_revoke(comm));
    FAILS(MPIX_ERR_REVOKED, MPI_Barrier(comm));
    FAILS(MPIX_ERR_REVOKED, MPI_Allreduce(MPI_IN_PLACE, &(int){1}, 1, MPI_INT, MPI_SUM, comm));
    OK(MPI_Ibcast(&rank, 1, MPI_INT, 0, comm, &request));
    FAILS(MPIX_ERR_REVOKED, MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&comm));
}

int main(void) {
    start();
    before_creation();
    after_freeing();
    alone();
    pending_and_later_operations();
    FAILS(MPI_ERR_COMM, MPIX_Comm_revoke(MPI_COMM_NULL));
    FAILS(MPI_ERR_ARG, MPIX_Comm_is_revoked(WORLD, NULL));
    return finish(WORLD, "ft_revoke");
}
