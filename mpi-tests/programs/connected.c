/* Two jobs that were started apart lose a rank while connected, and go on.
 *
 *   connected accept|connect PORT_FILE VICTIMS [SENDER]
 *
 * VICTIMS is a bit mask of this job's ranks. SENDER is a victim in the other job, to wait for first. */
#include "ft.h"

static MPI_Comm meet_other_job(int accepts, const char *path) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    if (rank == 0 && accepts) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        CHECK(!symlink(port, path), "cannot publish the port");
    }
    while (rank == 0 && !accepts && readlink(path, port, sizeof port - 1) < 0) usleep(1000);
    OK((accepts ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, WORLD, &inter));
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    return inter;
}

int main(int argc, char **argv) {
    start();
    MPI_Comm inter = meet_other_job(!strcmp(argv[1], "accept"), argv[2]), rest;
    int flag = ~(1 << rank), near, far = 0;
    meet(inter);
    if (arg(argc, argv, 3, 0) >> rank & 1) raise(SIGKILL);
    if (argc > 4) FAILS(MPIX_ERR_PROC_FAILED, MPI_Recv(&far, 1, MPI_INT, atoi(argv[4]), 0, inter, MPI_STATUS_IGNORE));
    FAILS(MPIX_ERR_PROC_FAILED, MPIX_Comm_agree(inter, &flag));
    OK(MPIX_Comm_revoke(inter));
    OK(MPIX_Comm_shrink(inter, &rest));
    MPI_Comm_size(rest == MPI_COMM_NULL ? inter : rest, &near);
    if (rest != MPI_COMM_NULL) {
        OK(MPI_Allreduce(&(int){1}, &far, 1, MPI_INT, MPI_SUM, rest));
        OK(MPI_Comm_disconnect(&rest));
    }
    OK(MPI_Finalize());
    printf("%d here, %d there, votes %x\n", near, far, ~flag);
    return bad;
}
