// ranks: 2 3
// launch: | -genv TUTTI_SINGLE_COPY on
// Long messages that may be copied just once: at odd lengths and addresses, truncated, with a
// sender that is away or may not write, and with a buffer that is reused the moment that its receive returns.
#include "check.h"
#include "deny.h"

enum { LONGEST = 3 << 20, MARGIN = 4099, ROUNDS = 300, HOLE = 0x77 };

static unsigned char value(int round, long i) { return round * 31 + i + i / 251; }

int main(void) {
    start();
    unsigned char *memory = malloc(LONGEST + 2 * MARGIN);
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        int from = round / 10 % size, to = (from + 1) % size, longest = round % 25 ? 200000 : LONGEST;
        int bytes = 30000 + rand_r(&seed) % (longest - 30000), room = round % 7 ? bytes : bytes - 1 - round;
        long skip = rand_r(&seed) % MARGIN, span = bytes + 2 * MARGIN, wrong = 0;
        if (rank == from) {
            for (long i = 0; i < bytes; i++) memory[round % 64 + i] = value(round, i);
            MPI_Request sending;
            OK(MPI_Isend(memory + round % 64, bytes, MPI_BYTE, to, 0, WORLD, &sending));
            if (round % 5 == 0) usleep(round);
            OK(MPI_Wait(&sending, MPI_STATUS_IGNORE));
            memset(memory, 0, span);
        } else if (rank == to) {
            memset(memory, HOLE, span);
            int class = class_of(MPI_Recv(memory + skip, room, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE));
            CHECK(class == (room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "round %d: class %d", round, class);
            for (long i = span - 1; i >= 0; i--) {
                wrong += memory[i] != (i < skip || i >= skip + room ? HOLE : value(round, i - skip));
                memory[i] = HOLE;
            }
        }
        OK(MPI_Barrier(WORLD));
        for (long i = 0; rank == to && i < span; i++) wrong += memory[i] != HOLE;
        CHECK(!wrong, "round %d: %ld of %d bytes are wrong", round, wrong, bytes);
        if (round == ROUNDS * 2 / 3 && rank == 0) deny(SYS_process_vm_writev);
    }
    free(memory);
    return finish(WORLD, "p2p_single_copy");
}
