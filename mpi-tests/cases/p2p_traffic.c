// ranks: 1 2 11
// launch: | -genv TUTTI_SINGLE_COPY on | -genv TUTTI_SINGLE_COPY off -genv TUTTI_UNEXPECTED_MIB 0
// Seeded bursts of messages, at the lengths where the protocol changes, in every mode and with gaps on either
// side, arrive whole and in order, whether their receives are early, late or wildcards. Arg: seed.
#include "check.h"

enum { BURST = 12, ROUNDS = 24, GUARD = 0xEE };
static const int LENGTHS[] = {0,   1,    3,    8,    17,    32,    33,    63,    2048,  4095,
                              4096, 8191, 16384, 16385, 32768, 32769, 65536, 65537, 70001, 300007};
static MPI_Datatype every_other;

static unsigned char byte_of(int from, int message, int i) { return (from * 31 + message * 7 + i) % 199; }

static void send_burst(int to, const int *lengths, unsigned *seed, unsigned char **memory, MPI_Request *requests) {
    for (int m = 0; m < BURST; m++) {
        int stride = 1 + rand_r(seed) % 3 / 2, mode = rand_r(seed) % 4;
        memory[m] = malloc(stride * lengths[m] + 1);
        for (int i = 0; i < lengths[m]; i++) memory[m][stride * i] = byte_of(rank, m, i);
        OK((mode == 0   ? MPI_Issend
            : mode == 1 ? MPI_Ibsend
                        : MPI_Isend)(memory[m], lengths[m], stride == 2 ? every_other : MPI_BYTE, to, m, WORLD,
                                     &requests[m]));
    }
}

static void verify(int from, int message, int length, int stride, unsigned char *memory, MPI_Status *status) {
    int count, wrong = 0;
    MPI_Get_count(status, MPI_BYTE, &count);
    for (int i = 0; i < stride * (length + 1); i++)
        wrong += memory[i] != (i % stride || i / stride == length ? GUARD : byte_of(from, message, i / stride));
    CHECK(status->MPI_SOURCE == from && status->MPI_TAG == message && count == length && !wrong,
          "message %d of %d bytes from %d: source %d, tag %d, count %d, %d wrong", message, length, from,
          status->MPI_SOURCE, status->MPI_TAG, count, wrong);
    free(memory);
}

static void receive_burst(int from, const int *lengths, unsigned *seed) {
    unsigned char *memory[BURST];
    int strides[BURST], backwards = rand_r(seed) % 2;
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    for (int k = 0; k < BURST; k++) {
        int m = backwards ? BURST - 1 - k : k, source = rand_r(seed) % 3 ? from : MPI_ANY_SOURCE;
        int tag = backwards || rand_r(seed) % 2 ? m : MPI_ANY_TAG, room = lengths[m] + 1;
        strides[m] = 1 + rand_r(seed) % 3 / 2;
        memory[m] = memset(malloc(strides[m] * room), GUARD, strides[m] * room);
        OK(MPI_Irecv(memory[m], room, strides[m] == 2 ? every_other : MPI_BYTE, source, tag, WORLD, &requests[m]));
    }
    OK(MPI_Waitall(BURST, requests, statuses));
    for (int m = 0; m < BURST; m++) verify(from, m, lengths[m], strides[m], memory[m], &statuses[m]);
}

/* More packets than a ring holds, by the blocking calls, which have a path of their own. */
static void chatter(int to, int from) {
    for (int length = 0; length < 700; length++) {
        unsigned char out[700], *in = memset(malloc(length + 1), GUARD, length + 1);
        MPI_Status status;
        MPI_Request request;
        for (int i = 0; i < length; i++) out[i] = byte_of(rank, length, i);
        OK(MPI_Isend(out, length, MPI_BYTE, to, length, WORLD, &request));
        OK(MPI_Recv(in, length + 1, MPI_BYTE, from, length, WORLD, &status));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        verify(from, length, length, 1, in, &status);
    }
}

int main(int argc, char **argv) {
    start();
    unsigned shared = arg(argc, argv, 1, 1), own = shared + 977 * rank;
    int room = ROUNDS * BURST * 70001;
    MPI_Buffer_attach(malloc(room), room);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other);
    MPI_Type_commit(&every_other);
    for (int round = 0; round < ROUNDS; round++) {
        int to = (rank + round) % size, from = (rank + size - round % size) % size, lengths[BURST];
        unsigned char *memory[BURST];
        MPI_Request requests[BURST];
        for (int m = 0; m < BURST; m++) lengths[m] = LENGTHS[rand_r(&shared) % (sizeof LENGTHS / sizeof *LENGTHS)];
        send_burst(to, lengths, &own, memory, requests);
        if (rand_r(&own) % 2) OK(MPI_Probe(from, BURST - 1, WORLD, MPI_STATUS_IGNORE));
        receive_burst(from, lengths, &own);
        OK(MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE));
        for (int m = 0; m < BURST; m++) free(memory[m]);
        MPI_Barrier(WORLD);
    }
    chatter((rank + 1) % size, (rank + size - 1) % size);
    MPI_Type_free(&every_other);
    return finish(WORLD, "p2p_traffic");
}
