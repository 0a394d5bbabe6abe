// ranks: 2 3
// launch: | -genv TUTTI_SINGLE_COPY off
// Long messages from the memory of MPI_Alloc_mem, which a receiver on the same host maps: into types with gaps,
// truncated, across the edges of the mapped windows, and from more windows than a receiver keeps.
#include "check.h"

enum { WORDS = 40001, BLOCK_WORDS = (64 << 20) / 4 + 5000, ROUNDS = 70, HOLE = 0x77 };

static uint32_t value(int r, int round, long i) { return (r + 1) * 2654435761u + round * 977 + i * 40503; }

int main(void) {
    start();
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    uint32_t *out = malloc(2 * WORDS * sizeof *out);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_UINT32_T, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t *block;
        OK(MPI_Alloc_mem(BLOCK_WORDS * sizeof *block, MPI_INFO_NULL, &block));
        uint32_t *in = block + BLOCK_WORDS - WORDS - round;
        int stride = 1 + round % 2, room = round % 3 ? WORDS : WORDS - 7;
        for (long i = 0; i < WORDS; i++) in[i] = value(rank, round, i), out[2 * i] = out[2 * i + 1] = HOLE;
        MPI_Request sending;
        OK(MPI_Isend(in, WORDS, MPI_UINT32_T, next, 0, WORLD, &sending));
        MPI_Datatype type = stride == 2 ? spaced : MPI_UINT32_T;
        int class = class_of(MPI_Recv(out, room, type, previous, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(class == (room < WORDS ? MPI_ERR_TRUNCATE : MPI_SUCCESS), "round %d: class %d", round, class);
        OK(MPI_Wait(&sending, MPI_STATUS_IGNORE));
        OK(MPI_Free_mem(block));
        long wrong = 0;
        for (long i = 0; i < 2 * WORDS; i++)
            wrong += out[i] != (i % stride || i / stride >= room ? HOLE : value(previous, round, i / stride));
        CHECK(!wrong, "round %d: %ld words are wrong", round, wrong);
    }
    MPI_Type_free(&spaced);
    free(out);
    return finish(WORLD, "p2p_alloc_mem");
}
