/* Heat flows along a rod that is split among the ranks. When a rank dies, the others spawn a replacement,
 * go back to the last checkpoint, and reach the answer that an undisturbed run gives.
 *
 *     mpicc examples/resilient_solver.c -o solver
 *     mpiexec --ft -n 4 ./solver 2 250      # rank 2 kills itself at step 250
 */
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CELLS = 16, STEPS = 1000, STEPS_PER_CHECKPOINT = 100 };
static const double HOT_END = 100;

static MPI_Comm team;
static int rank, size;
static int victim = -1, fatal_step;

/* Every rank keeps the whole rod, so any survivor can restore a replacement. */
static double *checkpoint;
static int checkpoint_step;

/* Advances this rank's cells, which lie between two ghost cells, by one step. */
static int relax(double cells[CELLS + 2]) {
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    int error = MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[CELLS + 1], 1, MPI_DOUBLE, right, 0, team,
                             MPI_STATUS_IGNORE);
    if (!error)
        error = MPI_Sendrecv(&cells[CELLS], 1, MPI_DOUBLE, right, 0, &cells[0], 1, MPI_DOUBLE, left, 0, team,
                             MPI_STATUS_IGNORE);
    double old[CELLS + 2];
    memcpy(old, cells, sizeof old);
    for (int i = 1; i <= CELLS; i++) cells[i] = (old[i - 1] + 2 * old[i] + old[i + 1]) / 4;
    return error;
}

/* An error shows on some ranks only. Revoking frees those that wait, and agreeing gives all the same answer. */
static int succeeded_everywhere(MPI_Comm comm, int error) {
    if (error) MPIX_Comm_revoke(comm);
    int succeeded = !error;
    return MPIX_Comm_agree(comm, &succeeded) == MPI_SUCCESS && succeeded;
}

static int advance_checkpoint(void) {
    double cells[CELLS + 2] = {rank == 0 ? HOT_END : 0}, rod[size * CELLS];
    memcpy(&cells[1], &checkpoint[rank * CELLS], CELLS * sizeof(double));
    int error = MPI_SUCCESS, end = checkpoint_step + STEPS_PER_CHECKPOINT;
    for (int step = checkpoint_step; step < end && !error; step++) {
        if (rank == victim && step == fatal_step) raise(SIGKILL);
        error = relax(cells);
    }
    if (!error) error = MPI_Allgather(&cells[1], CELLS, MPI_DOUBLE, rod, CELLS, MPI_DOUBLE, team);
    if (!succeeded_everywhere(team, error)) return 0;
    memcpy(checkpoint, rod, sizeof rod);
    checkpoint_step = end;
    return 1;
}

/* Makes the new team from the survivors and the replacements. Its rank 0 is a survivor, who shares the checkpoint. */
static void unite(MPI_Comm bridge, int is_replacement) {
    MPI_Intercomm_merge(bridge, is_replacement, &team);
    MPI_Comm_free(&bridge);
    MPI_Comm_rank(team, &rank);
    MPI_Comm_size(team, &size);
    if (is_replacement) checkpoint = calloc(size * CELLS, sizeof(double));
    MPI_Bcast(&checkpoint_step, 1, MPI_INT, 0, team);
    MPI_Bcast(checkpoint, size * CELLS, MPI_DOUBLE, 0, team);
}

/* For brevity, a second death during the repair ends the job. */
static void replace_the_dead(const char *program) {
    MPI_Comm survivors, bridge;
    int alive;
    MPIX_Comm_shrink(team, &survivors);
    MPI_Comm_free(&team);
    MPI_Comm_set_errhandler(survivors, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_size(survivors, &alive);
    MPI_Comm_spawn(program, MPI_ARGV_NULL, size - alive, MPI_INFO_NULL, 0, survivors, &bridge, MPI_ERRCODES_IGNORE);
    MPI_Comm_free(&survivors);
    unite(bridge, 0);
    victim = -1;
    if (rank == 0) printf("replaced %d of %d ranks, and went back to step %d\n", size - alive, size, checkpoint_step);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        unite(parent, 1);
    } else {
        MPI_Comm_dup(MPI_COMM_WORLD, &team);
        MPI_Comm_rank(team, &rank);
        MPI_Comm_size(team, &size);
        checkpoint = calloc(size * CELLS, sizeof(double));
        if (argc > 2) victim = atoi(argv[1]), fatal_step = atoi(argv[2]);
    }

    while (checkpoint_step < STEPS) {
        MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
        if (!advance_checkpoint()) replace_the_dead(argv[0]);
    }

    double heat = 0;
    for (int i = 0; i < size * CELLS; i++) heat += checkpoint[i];
    if (rank == 0) printf("heat after %d steps: %.12f\n", STEPS, heat);
    free(checkpoint);
    MPI_Comm_free(&team);
    MPI_Finalize();
    return 0;
}
