// ranks: 2 5
// launch: | -genv TUTTI_SINGLE_COPY off
/* Ranks that receive as much as they send pass their shared memory on with the messages. Every byte arrives, at every
 * alignment, while lengths and partners change and while one rank gathers all that memory in its own hands. */
#include "check.h"

enum { LONGEST = 200003, WINDOW = 3, GUARD = 0xEE, BYTES_PER_PHASE = 1 << 20 };
static const int LENGTHS[] = {700, 4095, 4096, 16384, 16385, 32768, 32769, 65536, 65537, LONGEST, 9000};
static unsigned char pattern[LONGEST + 256], out[WINDOW][LONGEST + 64], in[WINDOW][LONGEST + 66];

static const unsigned char *message(int from, int round, int place) {
    return pattern + (from * 37 + round * WINDOW + place) % 256;
}

/* Either peer may be MPI_PROC_NULL. */
static void pass(int to, int from, int length, int round) {
    MPI_Request requests[2 * WINDOW];
    int there = round % 64, here = 1 + round / 3 % 64;
    for (int m = 0; m < WINDOW; m++) {
        memset(in[m] + here - 1, GUARD, length + 2);
        OK(MPI_Irecv(in[m] + here, length, MPI_BYTE, from, m, WORLD, &requests[m]));
    }
    for (int m = 0; m < WINDOW; m++) {
        memcpy(out[m] + there, message(rank, round, m), length);
        OK(MPI_Isend(out[m] + there, length, MPI_BYTE, to, m, WORLD, &requests[WINDOW + m]));
    }
    OK(MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE));
    for (int m = 0; m < WINDOW && from != MPI_PROC_NULL; m++)
        CHECK(!memcmp(in[m] + here, message(from, round, m), length) && in[m][here - 1] == GUARD &&
                  in[m][here + length] == GUARD,
              "%d bytes from %d in round %d", length, from, round);
}

int main(void) {
    start();
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = rand_r(&seed);
    for (size_t phase = 0; phase < sizeof LENGTHS / sizeof *LENGTHS; phase++) {
        int length = LENGTHS[phase], rounds = 64 + BYTES_PER_PHASE / length;
        for (int round = 0; round < rounds; round++) {
            int distance = 1 + round / 8 % (size - 1);
            pass((rank + distance) % size, (rank + size - distance) % size, length, round);
        }
        for (int round = 0; round < 16 * size; round++) {
            int root = phase % size, sender = round % size;
            pass(rank == sender ? root : MPI_PROC_NULL, rank == root ? sender : MPI_PROC_NULL, length, round);
        }
    }
    return finish(WORLD, "p2p_two_way");
}
