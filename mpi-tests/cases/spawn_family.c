// ranks: 1 3
// Two spawned jobs get their arguments, meet each other through their parents, and exchange long messages.
#include "check.h"

enum { CHILDREN = 3, LONG = 300000 };

/* Passes a long message around `comm`, and sums over it. */
static void exercise(MPI_Comm comm, int want) {
    static int out[LONG], in[LONG];
    int me, n, sum = 0;
    OK(MPI_Comm_rank(comm, &me));
    OK(MPI_Comm_size(comm, &n));
    for (int i = 0; i < LONG; i++) out[i] = me + i;
    int previous = (me + n - 1) % n;
    OK(MPI_Sendrecv(out, LONG, MPI_INT, (me + 1) % n, 0, in, LONG, MPI_INT, previous, 0, comm, MPI_STATUS_IGNORE));
    CHECK(in[0] == previous && in[LONG - 1] == previous + LONG - 1, "message from %d", previous);
    for (int round = 0; round < 20; round++) OK(MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(n == want && sum == n * (n - 1) / 2, "%d ranks sum to %d", n, sum);
}

static MPI_Comm spawn(char *program, char *generation) {
    char *first[] = {generation, "", "two words", NULL}, *second[] = {generation, NULL};
    int codes[CHILDREN] = {-1, -1, -1};
    MPI_Comm children;
    OK(MPI_Comm_spawn_multiple(2, (char *[]){program, program}, (char **[]){first, second}, (int[]){1, CHILDREN - 1},
                               (MPI_Info[]){MPI_INFO_NULL, MPI_INFO_NULL}, size - 1, WORLD, &children, codes));
    CHECK(codes[0] == MPI_SUCCESS && codes[CHILDREN - 1] == MPI_SUCCESS, "codes %d", codes[0]);
    return children;
}

static void check_arguments(int argc, char **argv) {
    int *appnum, flag;
    OK(MPI_Comm_get_attr(WORLD, MPI_APPNUM, &appnum, &flag));
    CHECK(size == CHILDREN && flag && *appnum == (rank > 0), "appnum");
    CHECK(rank > 0 ? argc == 2 : argc == 4 && !*argv[2] && !strcmp(argv[3], "two words"), "%d arguments", argc);
}

static void failed_spawn(void) {
    int codes[2] = {MPI_SUCCESS, MPI_SUCCESS};
    MPI_Comm none;
    int e = MPI_Comm_spawn("./no-such-program", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &none, codes);
    CHECK(class_of(e) == MPI_ERR_SPAWN && class_of(codes[1]) == MPI_ERR_SPAWN && none == MPI_COMM_NULL, "class %d",
          class_of(e));
}

int main(int argc, char **argv) {
    start();
    MPI_Comm parent, elder = MPI_COMM_NULL, younger = MPI_COMM_NULL, family = WORLD, peers = MPI_COMM_NULL, inter, all;
    int parents = size;
    OK(MPI_Comm_get_parent(&parent));
    int is_child = parent != MPI_COMM_NULL, is_younger = is_child && !strcmp(argv[1], "younger");
    if (is_child) {
        check_arguments(argc, argv);
        OK(MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN));
        OK(MPI_Comm_remote_size(parent, &parents));
        *(is_younger ? &younger : &elder) = parent;
    } else {
        failed_spawn();
        elder = spawn(argv[0], "elder");
        younger = spawn(argv[0], "younger");
    }
    if (elder != MPI_COMM_NULL) OK(MPI_Intercomm_merge(elder, is_child, &family));
    if (younger != MPI_COMM_NULL) OK(MPI_Intercomm_merge(younger, is_child, &peers));
    OK(MPI_Intercomm_create(family, 0, peers, is_younger ? 0 : parents, 5, &inter));
    OK(MPI_Intercomm_merge(inter, is_younger, &all));
    exercise(all, parents + 2 * CHILDREN);

    /* Every job numbers these processes differently, so groups must not travel as local numbers. */
    MPI_Group everyone, reversed;
    MPI_Comm c;
    OK(MPI_Comm_group(all, &everyone));
    OK(MPI_Group_range_incl(everyone, 1, (int[][3]){{parents + 2 * CHILDREN - 1, 0, -1}}, &reversed));
    OK(MPI_Comm_create_from_group(reversed, "family", MPI_INFO_NULL, MPI_ERRORS_RETURN, &c));
    exercise(c, parents + 2 * CHILDREN);
    OK(MPI_Comm_disconnect(&c));
    OK(MPI_Comm_create(all, reversed, &c));
    exercise(c, parents + 2 * CHILDREN);

    if (elder != MPI_COMM_NULL) OK(MPI_Comm_disconnect(&elder));
    if (younger != MPI_COMM_NULL) OK(MPI_Comm_free(&younger));
    OK(MPI_Comm_get_parent(&parent));
    CHECK(parent == MPI_COMM_NULL, "the parent outlived its communicator");
    return finish(all, "spawn_family");
}
