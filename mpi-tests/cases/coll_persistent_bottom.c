// ranks: 3
// abis: standard
// A persistent collective reads its send buffer at every start, also where both buffers are MPI_BOTTOM.
#include "check.h"

static MPI_Datatype at(int *place) {
    MPI_Aint address;
    MPI_Datatype type;
    MPI_Get_address(place, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

int main(void) {
    int mine = -1, all[3];
    MPI_Request request;
    start();
    MPI_Datatype from = at(&mine), to = at(all);
    OK(MPI_Allgather_init(MPI_BOTTOM, 1, from, MPI_BOTTOM, 1, to, WORLD, MPI_INFO_NULL, &request));
    for (int round = 0; round < 2; round++) {
        mine = 10 * round + rank;
        OK(MPI_Start(&request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int r = 0; r < size; r++) CHECK(all[r] == 10 * round + r, "round %d: %d from rank %d", round, all[r], r);
    }
    MPI_Request_free(&request);
    MPI_Type_free(&from);
    MPI_Type_free(&to);
    return finish(WORLD, "coll_persistent_bottom");
}
