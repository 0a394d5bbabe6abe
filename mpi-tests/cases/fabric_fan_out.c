// ranks: 24
// launch: -genv TUTTI_TRANSPORT fabric -genv FI_PROVIDER udp
// abis: standard
// UDP carries long messages to many ranks at once: rank 0 starts a send to each before it looks at the network again.
#include "check.h"
int main(void) {
    enum { COUNT = 48000 };
    static int data[COUNT];
    start();
    MPI_Request sends[size];
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++) data[i] = rank ? -1 : i + round;
        for (int to = 1; !rank && to < size; to++)
            OK(MPI_Isend(data, COUNT, MPI_INT, to, 0, WORLD, &sends[to]));
        if (rank) OK(MPI_Recv(data, COUNT, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        else OK(MPI_Waitall(size - 1, sends + 1, MPI_STATUSES_IGNORE));
        for (int i = 0; i < COUNT; i++) CHECK(data[i] == i + round, "item %d", i);
        OK(MPI_Barrier(WORLD));
    }
    CHECK(!getenv("FI_OFI_RXD_MAX_UNACKED"), "a variable was left behind");
    return finish(WORLD, "fabric_fan_out");
}
