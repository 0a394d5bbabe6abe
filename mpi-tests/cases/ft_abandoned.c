// ranks: 3
// launch: --ft | --ft -genv TUTTI_TRANSPORT fabric
// A collective that fails with a long send unmatched gives its buffer back without waiting for the receive. The late
// receiver never reads what the program puts there next, though it was offered a key or an address.
#include "ft.h"

enum { FAILING, LATE, VICTIM, LONG = 1 << 20, BEFORE = 7, AFTER = 9 };
static char sent[3 * LONG], received[3 * LONG];

int main(void) {
    start();
    memset(sent, BEFORE, sizeof sent);
    meet(WORLD);
    if (rank == VICTIM) die_in(100000), pause();
    if (rank == LATE) OK(MPI_Recv(NULL, 0, MPI_INT, FAILING, 0, WORLD, MPI_STATUS_IGNORE));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Alltoall(sent, LONG, MPI_CHAR, received, LONG, MPI_CHAR, WORLD));
    memset(sent, AFTER, sizeof sent);
    if (rank == FAILING) OK(MPI_Send(NULL, 0, MPI_INT, LATE, 0, WORLD));
    CHECK(!memchr(received, AFTER, sizeof received), "a buffer was read after its call had returned");
    return finish_survivors("ft_abandoned", 2);
}
