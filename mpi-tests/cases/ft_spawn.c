// ranks: 3
// runs: 1 | 2 | 6
// launch: --ft
// A parent and a spawned child die at seeded instants while the two jobs agree and shrink, on their
// intercommunicator and then on its merger. Arg: seed.
#include "ft.h"

enum { CHILDREN = 3 };

int main(int argc, char **argv) {
    start();
    unsigned seed = arg(argc, argv, 1, 1);
    MPI_Comm inter, merged;
    MPI_Comm_get_parent(&inter);
    int is_child = inter != MPI_COMM_NULL, near, far, left, sum;
    if (!is_child) OK(MPI_Comm_spawn(argv[0], argv + 1, CHILDREN, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE));
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    MPI_Comm_remote_size(inter, &far);
    int everyone = size + far, is_victim = rank == (is_child ? seed / 3 : seed) % size;
    unsigned state = seed + 7919 * is_child;

    meet(inter);
    if (is_victim && is_child) die_in(rand_r(&state) % 20000);
    do {
        int flag = is_child ? 6 : 5, e = MPIX_Comm_agree(inter, &flag);
        CHECK(!e || is_fault(e), "agree gave class %d", class_of(e));
        CHECK(flag == (is_child ? 5 : 6), "agree flag %x", flag);
        shrink(&inter);
        MPI_Comm_size(inter, &near);
        MPI_Comm_remote_size(inter, &far);
    } while (near + far == everyone);

    OK(MPI_Intercomm_merge(inter, is_child, &merged));
    MPI_Comm_set_errhandler(merged, MPI_ERRORS_RETURN);
    meet(merged);
    if (is_victim) die_in(rand_r(&state) % 20000);
    do {
        int e = MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, merged);
        CHECK(e ? is_fault(e) : sum == everyone - 1, "allreduce gave class %d and %d", class_of(e), sum);
        if (e) OK(MPIX_Comm_revoke(merged));
        shrink(&merged);
        MPI_Comm_size(merged, &left);
    } while (left == everyone - 1);
    CHECK(left == everyone - 2, "%d survivors", left);
    return finish(merged, "ft_spawn");
}
