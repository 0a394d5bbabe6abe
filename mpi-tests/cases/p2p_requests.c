// ranks: 2
// Cancelling, matched probes, truncation, buffer limits, and generalised and partitioned requests.
#include "check.h"

enum { LONG = 1 << 18 };
static int numbers[LONG], got[LONG];

static int was_cancelled(MPI_Request *request) {
    MPI_Status status;
    int flag;
    OK(MPI_Cancel(request));
    OK(MPI_Wait(request, &status));
    OK(MPI_Test_cancelled(&status, &flag));
    return flag;
}

static void cancelling(void) {
    MPI_Request request;
    int waiting;
    OK(MPI_Irecv(got, 1, MPI_INT, !rank, 1, WORLD, &request));
    CHECK(was_cancelled(&request), "an unmatched receive was not cancelled");
    OK(MPI_Issend(numbers, LONG, MPI_INT, !rank, 2, WORLD, &request));
    CHECK(was_cancelled(&request), "an unmatched synchronous send was not cancelled");
    OK(MPI_Issend(numbers, 1, MPI_INT, rank, 2, WORLD, &request));
    OK(MPI_Cancel(&request));
    OK(MPI_Request_get_status(request, &waiting, MPI_STATUS_IGNORE));
    CHECK(waiting && was_cancelled(&request), "a send to this rank was not cancelled at once");
    MPI_Barrier(WORLD);
    OK(MPI_Iprobe(!rank, 2, WORLD, &waiting, MPI_STATUS_IGNORE));
    CHECK(!waiting, "a cancelled message can still be received");
}

static void matched_probe(void) {
    MPI_Message message;
    MPI_Request requests[2];
    OK(MPI_Isend(numbers, LONG, MPI_INT, !rank, 3, WORLD, &requests[0]));
    OK(MPI_Isend(numbers + 5, 1, MPI_INT, !rank, 3, WORLD, &requests[1]));
    OK(MPI_Mprobe(MPI_ANY_SOURCE, 3, WORLD, &message, MPI_STATUS_IGNORE));
    OK(MPI_Recv(got, 1, MPI_INT, !rank, 3, WORLD, MPI_STATUS_IGNORE));
    CHECK(got[0] == 5, "a receive took the probed message");
    OK(MPI_Mrecv(got, LONG, MPI_INT, &message, MPI_STATUS_IGNORE));
    CHECK(!memcmp(got, numbers, sizeof got) && message == MPI_MESSAGE_NULL, "the probed message is wrong");
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
}

static void to_self(void) {
    MPI_Request requests[2];
    int flag;
    OK(MPI_Issend(numbers, LONG, MPI_INT, rank, 7, WORLD, &requests[0]));
    OK(MPI_Probe(rank, 7, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Irecv(got, LONG, MPI_INT, rank, 7, WORLD, &requests[1]));
    OK(MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE));
    CHECK(flag && !memcmp(got, numbers, sizeof got), "a matched message to this rank was not copied at once");
}

static void truncation(int sent) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    memset(got, 0xff, sizeof got);
    OK(MPI_Isend(numbers, sent, MPI_INT, !rank, 4, WORLD, &requests[0]));
    OK(MPI_Irecv(got, sent - 1, MPI_INT, !rank, 4, WORLD, &requests[1]));
    int all = class_of(MPI_Waitall(2, requests, statuses)), second = class_of(statuses[1].MPI_ERROR);
    CHECK(all == MPI_ERR_IN_STATUS && statuses[0].MPI_ERROR == MPI_SUCCESS && second == MPI_ERR_TRUNCATE,
          "%d items: classes %d and %d", sent, all, second);
    CHECK(got[sent - 2] == sent - 2 && got[sent - 1] == -1, "%d items: the buffer's end is wrong", sent);
}

static void buffer_limit(void) {
    int room = sizeof numbers + MPI_BSEND_OVERHEAD, back;
    void *buffer = malloc(room), *returned;
    int unbuffered = IS_OPEN_MPI ? 65 : 1;
    CHECK(class_of(MPI_Bsend(numbers, unbuffered, MPI_INT, !rank, 5, WORLD)) == MPI_ERR_BUFFER, "sent with no buffer");
    OK(MPI_Buffer_attach(buffer, room));
    OK(MPI_Bsend(numbers, LONG, MPI_INT, !rank, 5, WORLD));
    CHECK(class_of(MPI_Bsend(numbers, LONG, MPI_INT, !rank, 5, WORLD)) == MPI_ERR_BUFFER, "sent with no room");
    MPI_Barrier(WORLD);
    OK(MPI_Recv(got, LONG, MPI_INT, !rank, 5, WORLD, MPI_STATUS_IGNORE));
    OK(MPI_Buffer_detach(&returned, &back));
    CHECK(returned == buffer && back == room, "detached %d bytes", back);
}

static int query(void *calls, MPI_Status *status) {
    *(int *)calls += 1;
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *calls) {
    *(int *)calls += 10;
    return MPI_SUCCESS;
}

static void generalised(void) {
    MPI_Request request, copy;
    MPI_Status status;
    int calls = 0, flag, count;
    OK(MPI_Grequest_start(query, release, NULL, &calls, &request));
    OK(MPI_Test(&request, &flag, &status));
    CHECK(!flag && !calls, "complete too early");
    OK(MPI_Grequest_complete(request));
    OK(MPI_Wait(&request, &status));
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(calls == 11 && count == 3, "callbacks %d, count %d", calls, count);
    OK(MPI_Grequest_start(query, release, NULL, &calls, &request));
    copy = request;
    OK(MPI_Request_free(&request));
    CHECK(calls == 11, "freed before it was complete");
    OK(MPI_Grequest_complete(copy));
    CHECK(calls == 21, "callbacks %d", calls);
}

/* Eight partitions are sent, last first, into two. The second arrives before the first is ready. */
static void partitioned(void) {
    MPI_Request request;
    if (rank == 0)
        OK(MPI_Psend_init(numbers, 8, LONG / 8, MPI_INT, 1, 6, WORLD, MPI_INFO_NULL, &request));
    else
        OK(MPI_Precv_init(got, 2, LONG / 2, MPI_INT, 0, 6, WORLD, MPI_INFO_NULL, &request));
    for (int round = 0; round < 2; round++) {
        int arrived = rank == 0;
        memset(got, 0, sizeof got);
        OK(MPI_Start(&request));
        if (rank == 0) OK(MPI_Pready_list(4, (int[]){7, 5, 6, 4}, request));
        while (!arrived) OK(MPI_Parrived(request, 1, &arrived));
        if (rank == 1) OK(MPI_Parrived(request, 0, &arrived));
        CHECK(rank == 0 || (!arrived && got[LONG / 2] == LONG / 2), "partitions arrived wrongly");
        MPI_Barrier(WORLD);
        if (rank == 0) OK(MPI_Pready_range(0, 3, request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(rank == 0 || !memcmp(got, numbers, sizeof got), "the partitioned message is wrong");
    }
    OK(MPI_Request_free(&request));
}

/* A pool of receives that are posted again as they finish gives its messages in order. */
static void pool_of_receives(void) {
    enum { POOL = 4, MESSAGES = 40 };
    MPI_Request pool[POOL];
    int got[POOL], index;
    for (int i = 0; i < MESSAGES; i++) OK(MPI_Send(&i, 1, MPI_INT, !rank, 77, WORLD));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; i < POOL; i++) OK(MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, 77, WORLD, &pool[i]));
    for (int i = 0; i < MESSAGES; i++) {
        OK(MPI_Waitany(POOL, pool, &index, MPI_STATUS_IGNORE));
        CHECK(got[index] == i, "message %d came as number %d", got[index], i);
        if (i + POOL < MESSAGES) OK(MPI_Irecv(&got[index], 1, MPI_INT, MPI_ANY_SOURCE, 77, WORLD, &pool[index]));
    }
}

/* Every finished request is reported, wherever the oldest stands in the array. */
static void some_is_all_finished(void) {
    enum { COUNT = 3 };
    MPI_Request requests[COUNT];
    int got[COUNT], indices[COUNT], finished;
    for (int i = COUNT; i-- > 0;) OK(MPI_Irecv(&got[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]));
    for (int i = 0; i < COUNT; i++) OK(MPI_Ssend(&i, 1, MPI_INT, 0, i, MPI_COMM_SELF));
    OK(MPI_Waitsome(COUNT, requests, &finished, indices, MPI_STATUSES_IGNORE));
    CHECK(finished == COUNT, "%d requests were reported", finished);
}

/* A new receive that finds messages on their way leaves each to the oldest receive that takes it. */
static void receives_posted_during_arrival(void) {
    enum { WINDOW = 48 };
    for (int round = 0; round < 500; round++) {
        MPI_Request requests[WINDOW];
        MPI_Status statuses[WINDOW];
        int got[WINDOW];
        OK(MPI_Barrier(WORLD));
        for (int i = 0; i < WINDOW; i++) {
            int tag = (i + round) % 3 ? i : MPI_ANY_TAG, source = (i + round) % 7 ? !rank : MPI_ANY_SOURCE;
            OK(MPI_Send(&i, 1, MPI_INT, !rank, i, WORLD));
            OK(MPI_Irecv(&got[i], 1, MPI_INT, source, tag, WORLD, &requests[i]));
        }
        OK(MPI_Waitall(WINDOW, requests, statuses));
        for (int i = 0; i < WINDOW; i++)
            CHECK(got[i] == i && statuses[i].MPI_TAG == i && statuses[i].MPI_SOURCE == !rank, "receive %d got %d", i, got[i]);
    }
}

int main(void) {
    start();
    for (int i = 0; i < LONG; i++) numbers[i] = i;
    OK(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, !rank, 0, NULL, 0, MPI_DATATYPE_NULL, !rank, 0, WORLD, MPI_STATUS_IGNORE));
    cancelling();
    matched_probe();
    pool_of_receives();
    some_is_all_finished();
    receives_posted_during_arrival();
    to_self();
    truncation(3);
    truncation(LONG);
    buffer_limit();
    generalised();
    partitioned();
    return finish(WORLD, "p2p_requests");
}
