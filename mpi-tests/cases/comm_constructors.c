// ranks: 1 2 5 11
// abis: standard mpich
// Every constructor gives the right members in the right order, and a context of its own.
#include "check.h"

/* Checks that `comm` holds exactly the world ranks in `want`, in order, by sending through it. Frees it. */
static void expect(MPI_Comm comm, const int *want, int count, const char *what) {
    int is_member = 0, got[64], n;
    for (int i = 0; i < count; i++) is_member |= want[i] == rank;
    CHECK(is_member == (comm != MPI_COMM_NULL), "%s: member %d", what, is_member);
    if (comm == MPI_COMM_NULL) return;
    OK(MPI_Comm_size(comm, &n));
    OK(MPI_Allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, comm));
    CHECK(n == count && !memcmp(got, want, n * sizeof *got), "%s: wrong members", what);
    OK(MPI_Comm_free(&comm));
}

/* Lists the ranks of this one's parity, falling. */
static int same_parity(int *list) {
    int n = 0;
    for (int r = size - 1; r >= 0; r--)
        if (r % 2 == rank % 2) list[n++] = r;
    return n;
}

static void intracommunicators(MPI_Group world) {
    int list[64], all[64], n = same_parity(list);
    for (int r = 0; r < size; r++) all[r] = r;
    MPI_Comm c;
    MPI_Group half;
    OK(MPI_Group_incl(world, n, list, &half));
    OK(MPI_Comm_split(WORLD, rank % 2, -rank, &c));
    expect(c, list, n, "split");
    OK(MPI_Comm_split(WORLD, rank == size - 1 ? MPI_UNDEFINED : 7, 0, &c));
    expect(c, all, size - 1, "split with ties");
    OK(MPI_Comm_create(WORLD, half, &c));
    expect(c, list, n, "create with disjoint groups");
    /* Past the number of calls that a parent remembers, and the odd ranks fill their tables first. */
    for (int tag = 0; tag < 700; tag++) {
        int everyone = tag % 2;
        if (!everyone && rank % 2 == 0) continue;
        for (int again = 0; again < (tag % 50 < 2 ? 3 : 1); again++) {
            OK(MPI_Comm_create_group(WORLD, everyone ? world : half, tag, &c));
            expect(c, everyone ? all : list, everyone ? size : n, "create_group");
        }
    }
    OK(MPI_Group_free(&half));
}

/* Messages with one tag on many live communicators must not mix, nor need the receiver to have made them yet. */
static void separate_contexts(MPI_Group world) {
    enum { COUNT = 12 };
    MPI_Comm c[COUNT];
    MPI_Request sends[COUNT];
    int out[COUNT], in;
    for (int i = 0; i < COUNT; i++) {
        if (i % 4 == 0) OK(MPI_Comm_dup(i ? c[i - 1] : WORLD, &c[i]));
        if (i % 4 == 1) OK(MPI_Comm_create(WORLD, world, &c[i]));
        if (i % 4 == 2) OK(MPI_Comm_create_group(WORLD, world, 0, &c[i]));
        if (i % 4 == 3) OK(MPI_Comm_create_from_group(world, "same", MPI_INFO_NULL, MPI_ERRORS_RETURN, &c[i]));
        out[i] = i;
        OK(MPI_Isend(&out[i], 1, MPI_INT, (rank + 1) % size, 0, c[i], &sends[i]));
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        OK(MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, c[i], MPI_STATUS_IGNORE));
        CHECK(in == i, "communicator %d got the message of %d", i, in);
        OK(MPI_Comm_free(&c[i]));
    }
    for (int i = 0; i < COUNT; i++) OK(MPI_Wait(&sends[i], MPI_STATUS_IGNORE));
}

/* A creation that fails on one rank still counts there, so the next one meets its peers. */
static void failed_creation(void) {
    MPI_Comm c;
    int e = MPI_Comm_create(WORLD, rank == 0 ? MPI_GROUP_NULL : MPI_GROUP_EMPTY, &c);
    CHECK(class_of(e) == (rank == 0 ? MPI_ERR_GROUP : MPI_SUCCESS), "class %d", class_of(e));
    OK(MPI_Comm_dup(WORLD, &c));
    OK(MPI_Barrier(c));
    OK(MPI_Comm_free(&c));
}

static void intercommunicators(void) {
    int side = rank % 2, list[64], n = 0;
    MPI_Comm half, inter, part, c;
    MPI_Group local, first;
    OK(MPI_Comm_split(WORLD, side, rank, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !side, 3, &inter));

    OK(MPI_Comm_split(inter, rank / 2 % 2, -rank, &part));
    for (int parity = 1; parity >= 0; parity--)
        for (int r = size - 1; r >= 0; r--)
            if (r % 2 == parity && r / 2 % 2 == rank / 2 % 2) list[n++] = r;
    int has_both_sides = list[0] % 2 != list[n - 1] % 2;
    CHECK(has_both_sides == (part != MPI_COMM_NULL), "split of an intercommunicator");
    if (part != MPI_COMM_NULL) {
        OK(MPI_Intercomm_merge(part, !side, &c));
        expect(c, list, n, "merged split");
        OK(MPI_Comm_free(&part));
    }

    MPI_Info job;
    OK(MPI_Info_create(&job));
    OK(MPI_Info_set(job, "mpi_pset_name", "mpi://WORLD"));
    OK(MPI_Comm_split_type(inter, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, job, &part));
    OK(MPI_Comm_compare(part, inter, &n));
    CHECK(n == MPI_CONGRUENT, "split by type of an intercommunicator");
    OK(MPI_Barrier(part));
    OK(MPI_Comm_free(&part));
    OK(MPI_Info_free(&job));

    OK(MPI_Comm_group(inter, &local));
    OK(MPI_Group_incl(local, 1, (int[]){0}, &first));
    OK(MPI_Comm_create(inter, first, &part));
    c = MPI_COMM_NULL;
    if (part != MPI_COMM_NULL) {
        OK(MPI_Intercomm_merge(part, 0, &c));
        OK(MPI_Comm_free(&part));
    }
    expect(c, (int[]){0, 1}, 2, "merged create");

    int e = MPI_Intercomm_create(half, 0, WORLD, size, 3, &c);
    CHECK(class_of(e) == MPI_ERR_RANK, "a leader's error reached this rank as class %d", class_of(e));
    OK(MPI_Group_free(&first));
    OK(MPI_Group_free(&local));
    OK(MPI_Comm_free(&inter));
    OK(MPI_Comm_free(&half));
}

int main(void) {
    start();
    MPI_Group world;
    OK(MPI_Comm_group(WORLD, &world));
    intracommunicators(world);
    separate_contexts(world);
    failed_creation();
    if (size > 1) intercommunicators();
    OK(MPI_Group_free(&world));
    return finish(WORLD, "comm_constructors");
}
