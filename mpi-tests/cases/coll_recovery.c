// ranks: 2 3 5
// runs: 1 150
// abis: standard
// On the slots, a call in which one rank gives another length ends everywhere, some rank is told, and the calls that
// follow are right. Args: seed, rounds.
#include "check.h"

enum { BCAST, SCATTER, GATHER, REDUCE, ALLREDUCE, ALLGATHER, ALLTOALL, KINDS, MOST = 150000 };

static int *out, *in;

static int value(int from, int round, int i) { return from * 1009 + round * 31 + i; }

/* Makes the call with `n` items, and says in `wrong` how many of the results are. */
static int call(int kind, int n, int root, int round, long *wrong) {
    int blocks = kind == SCATTER || kind == ALLTOALL ? size : 1, code;
    for (int i = 0; i < blocks * n; i++) out[i] = value(rank, round, i);
    switch (kind) {
    case BCAST: code = MPI_Bcast(rank == root ? out : in, n, MPI_INT, root, WORLD); break;
    case SCATTER: code = MPI_Scatter(out, n, MPI_INT, in, n, MPI_INT, root, WORLD); break;
    case GATHER: code = MPI_Gather(out, n, MPI_INT, in, n, MPI_INT, root, WORLD); break;
    case REDUCE: code = MPI_Reduce(out, in, n, MPI_INT, MPI_MAX, root, WORLD); break;
    case ALLREDUCE: code = MPI_Allreduce(out, in, n, MPI_INT, MPI_MAX, WORLD); break;
    case ALLGATHER: code = MPI_Allgather(out, n, MPI_INT, in, n, MPI_INT, WORLD); break;
    default: code = MPI_Alltoall(out, n, MPI_INT, in, n, MPI_INT, WORLD);
    }
    *wrong = 0;
    if (kind == BCAST ? rank == root : (kind == GATHER || kind == REDUCE) && rank != root) return code;
    int from_all = kind == GATHER || kind >= ALLGATHER, offset = blocks > 1 ? rank * n : 0;
    for (int block = 0; block < (from_all ? size : 1); block++)
        for (int i = 0; i < n; i++)
            *wrong += in[block * n + i] != value(from_all ? block : kind <= SCATTER ? root : size - 1, round, offset + i);
    return code;
}

static int some_length(void) {
    static const int lengths[] = {0, 1, 13, 500, 1025, 3000, 8192, 9001, 20000, 70001, MOST};
    return lengths[random() % (size > 8 ? 9 : 11)];
}

int main(int argc, char **argv) {
    start();
    srandom(arg(argc, argv, 1, 1));
    out = malloc(size * MOST * sizeof *out), in = malloc(size * MOST * sizeof *in);
    for (int i = 0; i < 300; i++) MPI_Barrier(WORLD);
    int rounds = arg(argc, argv, 2, 150), *told = calloc(rounds, sizeof *told);
    for (int round = 0; round < rounds; round++) {
        int kind = random() % KINDS, root = random() % size, odd = random() % size, n = some_length(), other;
        long wrong;
        while ((other = some_length()) == n) {}
        if (random() % size == rank) usleep(500);
        told[round] = call(kind, rank == odd ? other : n, root, round, &wrong) != MPI_SUCCESS;
        CHECK(told[round] || !wrong, "round %d, kind %d: success with %ld wrong items", round, kind, wrong);
        for (int later = random() % 3; later > 0; later--) {
            kind = random() % KINDS, root = random() % size, n = some_length();
            OK(call(kind, n, root, round, &wrong));
            CHECK(!wrong, "round %d, kind %d of %d items: %ld are wrong", round, kind, n, wrong);
        }
    }
    OK(MPI_Allreduce(MPI_IN_PLACE, told, rounds, MPI_INT, MPI_MAX, WORLD));
    for (int round = 0; round < rounds; round++) CHECK(told[round], "no rank was told in round %d", round);
    return finish(WORLD, "coll_recovery");
}
