// ranks: 4
// launch: --ft
// Every transfer that needs a dead rank fails, whether it began before or after the death. Others go on.
// A wildcard receive stays pending until the deaths are acknowledged.
#include "ft.h"

enum { LONG = 1 << 20, VICTIM = 1, LATER_VICTIM = 2, HELPER = 3, GO = 99 };
static char buffer[3][LONG];

static void tell(int whom) { OK(MPI_Send(NULL, 0, MPI_INT, whom, GO, WORLD)); }
static void wait_for_rank_0(void) { OK(MPI_Recv(NULL, 0, MPI_INT, 0, GO, WORLD, MPI_STATUS_IGNORE)); }

static void check_group(int (*query)(MPI_Comm, MPI_Group *), int want) {
    MPI_Group group, world;
    int n, order[2] = {0, 1}, got[2];
    OK(query(WORLD, &group));
    MPI_Group_size(group, &n);
    CHECK(n == want, "%d ranks in the group, want %d", n, want);
    MPI_Comm_group(WORLD, &world);
    if (n == want && n) MPI_Group_translate_ranks(group, n, order, world, got);
    for (int i = 0; n == want && i < n; i++) CHECK(got[i] == VICTIM + i, "failure %d is rank %d", i, got[i]);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
}

static void begun_before_the_death(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    OK(MPI_Irecv(buffer[0], 1, MPI_CHAR, VICTIM, 1, WORLD, &requests[0]));
    OK(MPI_Issend(buffer[1], 1, MPI_CHAR, VICTIM, 2, WORLD, &requests[1]));
    OK(MPI_Issend(buffer[2], LONG, MPI_CHAR, VICTIM, 3, WORLD, &requests[2]));
    tell(VICTIM);
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Probe(VICTIM, 4, WORLD, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(3, requests, statuses));
    for (int i = 0; i < 3; i++) FAILS(MPIX_ERR_PROC_FAILED, statuses[i].MPI_ERROR);
}

static void begun_after_the_death(void) {
    MPI_Request request;
    MPI_Message message;
    int found;
    for (int n = 1; n <= LONG; n *= 1024) {
        FAILS(MPIX_ERR_PROC_FAILED, MPI_Send(buffer[0], n, MPI_CHAR, VICTIM, 0, WORLD));
        FAILS(MPIX_ERR_PROC_FAILED, MPI_Ssend(buffer[0], n, MPI_CHAR, VICTIM, 0, WORLD));
        FAILS(MPIX_ERR_PROC_FAILED, MPI_Recv(buffer[0], n, MPI_CHAR, VICTIM, 0, WORLD, MPI_STATUS_IGNORE));
        FAILS(MPIX_ERR_PROC_FAILED, MPI_Sendrecv(buffer[0], n, MPI_CHAR, MPI_PROC_NULL, 0, buffer[1], n, MPI_CHAR,
                                                 VICTIM, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Isend(buffer[0], n, MPI_CHAR, VICTIM, 0, WORLD, &request));
        FAILS(MPIX_ERR_PROC_FAILED, MPI_Wait(&request, MPI_STATUS_IGNORE));
    }
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Iprobe(VICTIM, 0, WORLD, &found, MPI_STATUS_IGNORE));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Mprobe(VICTIM, 0, WORLD, &message, MPI_STATUS_IGNORE));
    OK(MPI_Recv_init(buffer[0], 1, MPI_CHAR, VICTIM, 0, WORLD, &request));
    OK(MPI_Start(&request));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&request));
}

static void wildcards(void) {
    MPI_Request request;
    MPI_Status status;
    int value = 0, acknowledged, done, index;
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &status));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Probe(MPI_ANY_SOURCE, 5, WORLD, &status));
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request));
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Wait(&request, &status));
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Test(&request, &done, &status));
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Waitany(1, &request, &index, &status));
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(1, &request, &status));
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, status.MPI_ERROR);
    check_group(MPIX_Comm_get_failed, 1);
    check_group(MPIX_Comm_failure_get_acked, 0);
    OK(MPIX_Comm_failure_ack(WORLD));
    OK(MPI_Test(&request, &done, &status));
    CHECK(!done, "nothing was sent yet");

    tell(LATER_VICTIM);
    FAILS(MPIX_ERR_PROC_FAILED_PENDING, MPI_Wait(&request, &status));
    check_group(MPIX_Comm_get_failed, 2);
    check_group(MPIX_Comm_failure_get_acked, 1);
    FAILS(MPI_ERR_ARG, MPIX_Comm_ack_failed(WORLD, -1, &acknowledged));
    OK(MPIX_Comm_ack_failed(WORLD, 0, &acknowledged));
    CHECK(acknowledged == 1, "%d acknowledged", acknowledged);
    OK(MPIX_Comm_ack_failed(WORLD, size, &acknowledged));
    CHECK(acknowledged == 2, "%d acknowledged", acknowledged);
    tell(HELPER);
    OK(MPI_Wait(&request, &status));
    CHECK(value == 42 && status.MPI_SOURCE == HELPER, "got %d from %d", value, status.MPI_SOURCE);
}

int main(void) {
    start();
    int flag = 1;
    if (rank == 0) {
        begun_before_the_death();
        begun_after_the_death();
        wildcards();
    } else {
        wait_for_rank_0();
        if (rank != HELPER) raise(SIGKILL);
        OK(MPI_Send(&(int){42}, 1, MPI_INT, 0, 5, WORLD));
    }
    /* Only rank 0 has acknowledged the deaths. */
    FAILS(MPIX_ERR_PROC_FAILED, MPIX_Comm_agree(WORLD, &flag));
    OK(MPIX_Comm_failure_ack(WORLD));
    OK(MPIX_Comm_agree(WORLD, &flag));
    return finish_survivors("ft_p2p", 2);
}
