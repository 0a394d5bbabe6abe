// ranks: 1 3
// runs: 0 | 2
// Sessions open and close before, during and after the world model, and MPI_Finalize runs the callbacks of
// MPI_COMM_SELF while MPI still works.
// Args: 0 no world model, 1 no session before MPI_Finalize, 2 all of it; and for 1, how many ms rank 1 comes late.
#include "check.h"

static void use_a_session(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int sum = 0;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK(class_of(MPI_Group_from_session_pset(session, "mpi://NONE", &group)) == MPI_ERR_ARG, "unknown set");
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "always the same", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    OK(MPI_Comm_rank(comm, &rank));
    OK(MPI_Comm_size(comm, &size));
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(sum == size * (size - 1) / 2, "sum %d", sum);
    OK(MPI_Group_free(&group));
    OK(MPI_Comm_disconnect(&comm));
    OK(MPI_Session_finalize(&session));
}

static int deleted;

static int on_delete(MPI_Comm comm, int key, void *value, void *state) {
    int is_finalized = 1;
    OK(MPI_Finalized(&is_finalized));
    OK(MPI_Barrier(WORLD));
    CHECK(!is_finalized, "finalized during a callback");
    deleted = deleted * 10 + (intptr_t)value;
    return MPI_SUCCESS;
}

static void use_the_world(int with_session) {
    start();
    CHECK(class_of(MPI_Init(NULL, NULL)) == MPI_ERR_OTHER, "a second MPI_Init");
    for (intptr_t i = 1; i <= 3; i++) {
        int key;
        OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL));
        OK(MPI_Comm_set_attr(i == 3 ? WORLD : MPI_COMM_SELF, key, (void *)i));
    }
    if (with_session) use_a_session();
    OK(MPI_Finalize());
    CHECK(deleted == 213, "attributes were deleted in the order %d", deleted);
}

int main(int argc, char **argv) {
    int mode = arg(argc, argv, 1, 2), is_initialized, is_finalized;
    if (mode != 1) use_a_session();
    if (mode != 0) use_the_world(mode == 2);
    if (mode == 1 && rank == 1) usleep(arg(argc, argv, 2, 0) * 1000);
    use_a_session();
    OK(MPI_Initialized(&is_initialized));
    OK(MPI_Finalized(&is_finalized));
    CHECK(is_initialized == (mode != 0) && is_finalized == (mode != 0), "state %d %d", is_initialized, is_finalized);
    if (rank == 0) printf("%s comm_lifecycle mode=%d\n", bad ? "FAIL" : "PASS", mode);
    return bad != 0;
}
