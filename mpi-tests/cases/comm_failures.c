// ranks: 4 11
// launch: --ft
// With a dead or revoked member every constructor returns, and the survivors can still create and spawn.
#include "ft.h"

/* A silent creation may succeed where the bad news has not arrived yet, but then its first use fails. */
static void unusable(int e, MPI_Comm c, int want, const char *what) {
    if (e == MPI_SUCCESS) e = MPI_Barrier(c);
    CHECK(class_of(e) == want, "%s: class %d", what, class_of(e));
}

#define UNUSABLE(want, call)                                                                                 \
    do {                                                                                                     \
        int e = call;                                                                                        \
        unusable(e, c, want, #call);                                                                         \
    } while (0)

static void every_constructor(MPI_Comm intra, MPI_Comm inter, int want) {
    MPI_Comm c;
    MPI_Group all;
    OK(MPI_Comm_group(intra, &all));
    UNUSABLE(want, MPI_Comm_dup(intra, &c));
    UNUSABLE(want, MPI_Comm_create(intra, all, &c));
    UNUSABLE(want, MPI_Comm_create_group(intra, all, 0, &c));
    UNUSABLE(want, MPI_Comm_split(intra, 0, 0, &c));
    UNUSABLE(want, MPI_Cart_create(intra, 1, &size, (int[]){0}, 0, &c));
    UNUSABLE(want, MPI_Comm_split(inter, 0, 0, &c));
    UNUSABLE(want, MPI_Intercomm_merge(inter, 0, &c));
    OK(MPI_Group_free(&all));
}

static void spawn_after_the_death(char *program) {
    MPI_Comm survivors, children, all;
    int n = 0;
    OK(MPIX_Comm_shrink(WORLD, &survivors));
    OK(MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, survivors, &children, MPI_ERRCODES_IGNORE));
    OK(MPI_Intercomm_merge(children, 0, &all));
    OK(MPI_Allreduce((int[]){1}, &n, 1, MPI_INT, MPI_SUM, all));
    CHECK(n == size + 1, "%d processes after the spawn", n);
    int e = MPI_Comm_spawn(program, (char *[]){"die", NULL}, 1, MPI_INFO_NULL, 0, survivors, &children, NULL);
    CHECK(class_of(e) == MPI_ERR_SPAWN, "a child died before MPI_Init: class %d", class_of(e));
    exit(finish(all, "comm_failures"));
}

int main(int argc, char **argv) {
    if (argc > 1) raise(SIGKILL);
    start();
    MPI_Comm parent, half, inter, revoked, revoked_inter, c;
    MPI_Group world;
    int n;
    OK(MPI_Comm_get_parent(&parent));
    if (parent != MPI_COMM_NULL) {
        OK(MPI_Intercomm_merge(parent, 1, &c));
        OK(MPI_Allreduce((int[]){1}, &n, 1, MPI_INT, MPI_SUM, c));
        return finish(c, "comm_failures");
    }
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    OK(MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter));

    OK(MPI_Comm_dup(WORLD, &revoked));
    OK(MPI_Comm_dup(inter, &revoked_inter));
    OK(MPIX_Comm_revoke(revoked));
    OK(MPIX_Comm_revoke(revoked_inter));
    every_constructor(revoked, revoked_inter, MPIX_ERR_REVOKED);

    meet(WORLD);
    if (rank == size - 1) raise(SIGKILL);
    every_constructor(WORLD, inter, MPIX_ERR_PROC_FAILED);
    UNUSABLE(MPIX_ERR_PROC_FAILED, MPI_Comm_create_from_group(world, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &c));
    UNUSABLE(MPIX_ERR_PROC_FAILED, MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &c));
    spawn_after_the_death(argv[0]);
}
