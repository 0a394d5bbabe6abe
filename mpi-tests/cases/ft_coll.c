// ranks: 4
// runs: 1 0 | 1 1 | 50000 0 | 50000 1
// launch: --ft | --ft -genv TUTTI_SLOTS_AFTER 20
// Ranks wait in a collective for one that dies, or that revokes the communicator. All that need it get an
// error. Each call is tried on a fresh communicator and on a well-used one. Args: count, revoke.
#include "ft.h"

enum { RANKS = 4, ABSENT = 2, WARM_UP = 40 };
enum {
    BARRIER, BCAST, REDUCE, ALLREDUCE, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE_SCATTER, SCAN,
    IALLREDUCE, IALLTOALL, IBARRIER, SPLIT, SPLIT_TYPE, DUP, CALLS
};
static int n, *in, *out;

/* A creation that sends nothing may succeed, and then its first use must fail. */
static int first_use(int e, MPI_Comm *made) {
    if (e) return e;
    e = MPI_Barrier(*made);
    MPI_Comm_free(made);
    return e;
}

static int collective(int call, MPI_Comm c) {
    MPI_Request request;
    MPI_Comm made;
    switch (call) {
    case BARRIER: return MPI_Barrier(c);
    case BCAST: return MPI_Bcast(out, n, MPI_INT, ABSENT, c);
    case REDUCE: return MPI_Reduce(in, out, n, MPI_INT, MPI_SUM, 0, c);
    case ALLREDUCE: return MPI_Allreduce(in, out, n, MPI_INT, MPI_SUM, c);
    case GATHER: return MPI_Gather(in, n, MPI_INT, out, n, MPI_INT, 0, c);
    case SCATTER: return MPI_Scatter(in, n, MPI_INT, out, n, MPI_INT, ABSENT, c);
    case ALLGATHER: return MPI_Allgather(in, n, MPI_INT, out, n, MPI_INT, c);
    case ALLTOALL: return MPI_Alltoall(in, n, MPI_INT, out, n, MPI_INT, c);
    case REDUCE_SCATTER: return MPI_Reduce_scatter_block(in, out, n, MPI_INT, MPI_SUM, c);
    case SCAN: return MPI_Scan(in, out, n, MPI_INT, MPI_SUM, c);
    case IALLREDUCE: return MPI_Iallreduce(in, out, n, MPI_INT, MPI_SUM, c, &request) ?: MPI_Wait(&request, MPI_STATUS_IGNORE);
    case IALLTOALL: return MPI_Ialltoall(in, n, MPI_INT, out, n, MPI_INT, c, &request) ?: MPI_Wait(&request, MPI_STATUS_IGNORE);
    case IBARRIER: return MPI_Ibarrier(c, &request) ?: MPI_Wait(&request, MPI_STATUS_IGNORE);
    case SPLIT: return MPI_Comm_split(c, 0, 0, &made);
    case SPLIT_TYPE: return first_use(MPI_Comm_split_type(c, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made), &made);
    default: return first_use(MPI_Comm_dup(c, &made), &made);
    }
}

static int needs_absent_rank(int call) {
    return call == REDUCE || call == GATHER ? rank == 0 : call != SCAN || rank > ABSENT;
}

int main(int argc, char **argv) {
    start();
    n = arg(argc, argv, 1, 1);
    int revoke = arg(argc, argv, 2, 0), want = revoke ? (MPIX_ERR_REVOKED) : (MPIX_ERR_PROC_FAILED);
    in = calloc(RANKS * n, sizeof *in), out = calloc(RANKS * n, sizeof *out);
    MPI_Comm comms[2 * CALLS];
    for (int i = 0; i < 2 * CALLS; i++) {
        OK(MPI_Comm_dup(WORLD, &comms[i]));
        for (int j = 0; i % 2 == 0 && j < WARM_UP; j++) OK(collective(BARRIER, comms[i]) ?: collective(IBARRIER, comms[i]));
    }
    meet(WORLD);
    if (rank == ABSENT && !revoke) usleep(20000), raise(SIGKILL);
    for (int i = 0; i < 2 * CALLS; i++) {
        int call = i / 2;
        if (rank == ABSENT) {
            usleep(2000);
            OK(MPIX_Comm_revoke(comms[i]));
        } else if (!(revoke && call >= SPLIT_TYPE)) { /* A child does not inherit a later revocation. */
            int got = class_of(collective(call, comms[i]));
            CHECK(got == want || (!got && !needs_absent_rank(call)), "call %d gave class %d", call, got);
        }
        OK(MPI_Comm_free(&comms[i]));
    }
    return finish_survivors("ft_coll", RANKS - !revoke);
}
