// ranks: 6
// runs: 1 | 2 | 3
// launch: --ft
// With sessions alone, a rank dies at a seeded instant among agreements. Survivors that finalize and exit
// at once leave nobody waiting. Arg: seed.
#include "ft.h"

int main(int argc, char **argv) {
    unsigned seed = arg(argc, argv, 1, 1);
    MPI_Session session;
    MPI_Group everyone;
    MPI_Comm comm;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone));
    OK(MPI_Comm_create_from_group(everyone, "ft_session", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int victim = seed % (size - 1), flag, e;
    meet(comm);
    if (rank == victim) die_in(rand_r(&seed) % 5000);
    do flag = ~(1 << rank);
    while (!(e = MPIX_Comm_agree(comm, &flag)));
    FAILS(MPIX_ERR_PROC_FAILED, e);
    CHECK((~flag | 1 << victim) == (1 << size) - 1, "flag %x lacks a survivor's vote", flag);
    OK(MPI_Comm_free(&comm));
    MPI_Group_free(&everyone);
    OK(MPI_Session_finalize(&session));
    if (rank == size - 1 && !bad) puts("PASS ft_session");
    return bad;
}
