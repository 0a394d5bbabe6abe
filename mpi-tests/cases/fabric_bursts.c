// ranks: 2
// launch: -genv TUTTI_TRANSPORT fabric | -genv TUTTI_TRANSPORT fabric -genv TUTTI_BACKGROUND_PROGRESS off
// Short messages that are sent in a burst share packets, arrive whole and in order among longer ones, and leave even if
// their sender makes no further call.
#include "check.h"
#include "counters.h"

enum { MESSAGES = 3000, LONGEST = 300, FEW = 23 };
static int data[MESSAGES][LONGEST];
static MPI_Request requests[MESSAGES];
static MPI_Status statuses[MESSAGES];

/* In ints. The longest are just too long to share a packet. */
static int length_of(int message) { return message % 97 == 0 ? 257 : message % 89 == 0 ? 256 : message % 7; }

static void send_all(int messages) {
    for (int m = 0; m < messages; m++)
        for (int i = 0; i < length_of(m); i++) data[m][i] = 1000 * m + i;
    for (int m = 0; m < messages; m++) OK(MPI_Isend(data[m], length_of(m), MPI_INT, 1, m, WORLD, &requests[m]));
}

static void receive_all(int messages) {
    for (int m = 0, length; m < messages; m++) {
        OK(MPI_Recv(data[m], LONGEST, MPI_INT, 0, MPI_ANY_TAG, WORLD, statuses));
        MPI_Get_count(statuses, MPI_INT, &length);
        CHECK(statuses->MPI_TAG == m && length == length_of(m), "message %d has tag %d", m, statuses->MPI_TAG);
        for (int i = 0; i < length; i++) CHECK(data[m][i] == 1000 * m + i, "item %d of message %d", i, m);
    }
}

static void await_file(const char *name) {
    for (int naps = 0; naps < 20000 && access(name, F_OK); naps++) usleep(1000);
    CHECK(!unlink(name), "%s did not appear", name);
}

int main(void) {
    start();
    OK(MPI_Barrier(WORLD));
    if (rank == 0) {
        send_all(FEW);
        await_file("received");
        OK(MPI_Waitall(FEW, requests, statuses));

        /* More than the receiver gives credit for, so they also pile up if the sends are slow. */
        unsigned long long before = variable("packets_sent");
        send_all(MESSAGES);
        fclose(fopen("sent", "w"));
        OK(MPI_Waitall(MESSAGES, requests, statuses));
        CHECK(variable("packets_sent") - before < MESSAGES / 2, "%llu packets", variable("packets_sent") - before);
    } else {
        receive_all(FEW);
        fclose(fopen("received", "w"));
        await_file("sent");
        receive_all(MESSAGES);
    }
    return finish(WORLD, "fabric_bursts");
}
