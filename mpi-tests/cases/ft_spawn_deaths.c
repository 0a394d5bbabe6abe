// ranks: 3
// runs: 1 | 2 | 3 | 4 | 5 | 6
// launch: --ft
// Parents and children die at seeded instants of spawns. The parents that survive get one outcome, and go on; after
// success they meet the surviving children, and after failure no child is left to wait for them. Arg: seed.
#include "ft.h"

enum { CHILDREN = 3, ROUNDS = 6 };

static long now_usec(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

/* Spawns, and has the child of rank `victim` die that long after it enters MPI_Init. Returns the spawn's duration. */
static long spawn(char *program, MPI_Comm parents, int victim, long usec, int may_fail) {
    char words[2][20];
    sprintf(words[0], "%d", victim);
    sprintf(words[1], "%ld", usec);
    MPI_Comm inter;
    long began = now_usec();
    int e = MPI_Comm_spawn(program, (char *[]){"child", words[0], words[1], NULL}, CHILDREN, MPI_INFO_NULL, 0, parents,
                           &inter, MPI_ERRCODES_IGNORE);
    long took = now_usec() - began;
    CHECK(!e || (may_fail && (is_fault(e) || class_of(e) == MPI_ERR_SPAWN)), "spawn gave class %d", class_of(e));
    int outcome = e ? 1 : 2;
    MPIX_Comm_agree(parents, &outcome);
    CHECK(outcome, "the spawn has failed on some parents only");
    if (outcome == 2) {
        MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
        meet(inter);
        MPI_Comm_free(&inter);
    }
    return took;
}

static int child(int victim, long usec) {
    MPI_Comm inter;
    if (atoi(getenv("PMI_RANK")) == victim) die_in(usec);
    start();
    MPI_Comm_get_parent(&inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    meet(inter);
    /* A death after MPI_Finalize would be the job's status. */
    while (rank == victim) pause();
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    if (argc > 2) return child(atoi(argv[2]), atol(argv[3]));
    start();
    unsigned seed = arg(argc, argv, 1, 1), state = seed;
    MPI_Comm parents = WORLD;
    shrink(&parents);
    long span = spawn(argv[0], parents, -1, 0, 0);
    for (int round = 0; round < ROUNDS; round++)
        spawn(argv[0], parents, round % CHILDREN, rand_r(&state) % 1000 * span / 1000 >> round / 2, 1);

    /* Spawns go on until the death, so that it falls into one whatever the load. */
    if (rank == (int)(seed % size)) die_in(rand_r(&state) % 1000 * span / 1000);
    for (int left = size; left == size; MPI_Comm_size(parents, &left)) {
        spawn(argv[0], parents, -1, 0, 1);
        shrink(&parents);
    }
    spawn(argv[0], parents, -1, 0, 0);
    return finish(parents, "ft_spawn_deaths");
}
