// ranks: 2 3
// runs: 1 8 | 2 200 | 3 6000 | 4 100000 | 5 3000000
// launch: --ft | --ft -genv TUTTI_SINGLE_COPY on
// A sender is killed at a seeded instant in a stream of messages. What is received is whole and in order,
// and the receiver's traffic with others is not held up. Args: seed, bytes.
#include "ft.h"

int main(int argc, char **argv) {
    start();
    unsigned seed = arg(argc, argv, 1, 1);
    int bytes = arg(argc, argv, 2, 8), e = 0, other = size == 3 ? 2 - rank : rank;
    unsigned char *data = malloc(bytes), *want = malloc(bytes);
    meet(WORLD);
    if (rank == 1) {
        die_in(rand_r(&seed) % 20000);
        for (int i = 0;; i++) MPI_Send(memset(data, i, bytes), bytes, MPI_BYTE, 0, 0, WORLD);
    }
    for (int i = 0; rank == 0 && !(e = MPI_Recv(data, bytes, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE)); i++)
        CHECK(!memcmp(data, memset(want, i, bytes), bytes), "message %d is torn", i);
    if (rank == 0) FAILS(MPIX_ERR_PROC_FAILED, e);
    for (int i = 0; i < 20; i++) {
        memset(data, i + rank, bytes);
        OK(MPI_Sendrecv_replace(data, bytes, MPI_BYTE, other, 1, other, 1, WORLD, MPI_STATUS_IGNORE));
        CHECK(!memcmp(data, memset(want, i + other, bytes), bytes), "exchange %d is wrong", i);
    }
    return finish_survivors("ft_torn", size - 1);
}
