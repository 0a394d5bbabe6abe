// ranks: 2 3
// Long collectives, repeated until they have gone both by messages and through the slots. Odd ranks use a type with
// gaps, and a sum of doubles must keep its bits.
#include "check.h"

enum { WORDS = 9001, ROUNDS = 300 };

static unsigned value(int r, int round, long i) { return (r + 1) * 2654435761u + round * 977 + i * 40503; }

int main(void) {
    start();
    int stride = 1 + rank % 2;
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_UNSIGNED, 0, stride * sizeof(unsigned), &type);
    MPI_Type_commit(&type);
    unsigned *in = calloc(2 * WORDS * size, sizeof *in), *out = calloc(2 * WORDS * size, sizeof *out);
    static double terms[WORDS], sum[WORDS], first_sum[WORDS];
    for (long i = 0; i < WORDS; i++) terms[i] = 1.0 / value(rank, 0, i) * (rank == 1 ? -1e3 : 1);
    for (int round = 0; round < ROUNDS; round++) {
        int root = round % size;
        long wrong = 0;
        for (long i = 0; i < WORDS * size; i++) in[i * stride] = value(rank, round, i);
        OK(MPI_Alltoall(in, WORDS, type, out, WORDS, type, WORLD));
        for (long i = 0; i < WORDS * size; i++)
            wrong += out[i * stride] != value(i / WORDS, round, rank * WORDS + i % WORDS);
        OK(MPI_Allgather(in, WORDS, type, out, WORDS, type, WORLD));
        for (long i = 0; i < WORDS * size; i++) wrong += out[i * stride] != value(i / WORDS, round, i % WORDS);
        memset(out, 0, 2 * WORDS * size * sizeof *out);
        OK(MPI_Gather(in, WORDS, type, out, WORDS, type, root, WORLD));
        for (long i = 0; rank == root && i < WORDS * size; i++)
            wrong += out[i * stride] != value(i / WORDS, round, i % WORDS);
        OK(MPI_Scatter(in, WORDS, type, out, WORDS, type, root, WORLD));
        for (long i = 0; i < WORDS; i++) wrong += out[i * stride] != value(root, round, rank * WORDS + i);
        OK(MPI_Bcast(in, WORDS, type, root, WORLD));
        for (long i = 0; i < WORDS; i++) wrong += in[i * stride] != value(root, round, i);

        for (long i = 0; i < WORDS; i++) in[i] = value(rank, round, i);
        OK(MPI_Reduce(in, out, WORDS, MPI_UNSIGNED, MPI_SUM, root, WORLD));
        OK(MPI_Allreduce(MPI_IN_PLACE, in, WORDS, MPI_UNSIGNED, MPI_SUM, WORLD));
        for (long i = 0; i < WORDS; i++) {
            unsigned expected = 0;
            for (int r = 0; r < size; r++) expected += value(r, round, i);
            wrong += in[i] != expected || (rank == root && out[i] != expected);
        }
        CHECK(!wrong, "round %d: %ld words are wrong", round, wrong);

        OK(MPI_Allreduce(terms, round ? sum : first_sum, WORDS, MPI_DOUBLE, MPI_SUM, WORLD));
        CHECK(!round || !memcmp(sum, first_sum, sizeof sum), "round %d: the sum has other bits", round);
    }
    MPI_Type_free(&type);
    free(in), free(out);
    return finish(WORLD, "coll_long");
}
