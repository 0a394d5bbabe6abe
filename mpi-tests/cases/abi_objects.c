// ranks: 2
// Handles, attributes, error handlers, error codes and statuses, as each ABI's own header has them.
#include "check.h"

static int deleted[4], deletions, handled, handled_size;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    if (!value) return MPI_ERR_OTHER;
    deleted[deletions++ % 4] = (int)(intptr_t)value;
    return MPI_SUCCESS;
}

static void handler(MPI_Comm *comm, int *code, ...) {
    handled = class_of(*code);
    MPI_Comm_size(*comm, &handled_size);
}

static void attributes(void) {
    MPI_Comm comm, copy;
    int kept, dropped, of_types, flag, *bound;
    void *value;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &kept, NULL));
    OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &dropped, NULL));
    OK(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &of_types, NULL));
    OK(MPI_Comm_set_attr(comm, kept, (void *)1));
    OK(MPI_Comm_set_attr(comm, dropped, (void *)2));
    OK(MPI_Comm_dup(comm, &copy));
    OK(MPI_Comm_get_attr(copy, dropped, &value, &flag));
    CHECK(!flag, "an attribute without a copy function was copied");
    OK(MPI_Comm_get_attr(copy, kept, &value, &flag));
    CHECK(flag && value == (void *)1, "the copy is %p", value);
    OK(MPI_Comm_free_keyval(&kept));
    OK(MPI_Comm_free(&comm));
    CHECK(deletions == 2 && deleted[0] == 2 && deleted[1] == 1, "deleted %d, then %d", deleted[0], deleted[1]);
    CHECK(class_of(MPI_Comm_set_attr(copy, of_types, NULL)) == MPI_ERR_KEYVAL, "a datatype's key");
    CHECK(class_of(MPI_Comm_set_attr(copy, MPI_TAG_UB, NULL)) == MPI_ERR_KEYVAL, "a predefined key");
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag));
    CHECK(flag && *bound >= 32767, "MPI_TAG_UB");
    OK(MPI_Comm_set_attr(copy, dropped, NULL));
    CHECK(MPI_Comm_free(&copy) == MPI_ERR_OTHER && copy != MPI_COMM_NULL, "a failing delete function");
}

/* The handler runs after both it and its communicator were freed. */
static void late_error(void) {
    MPI_Comm comm;
    MPI_Errhandler errhandler;
    MPI_Request request;
    int two[2] = {0}, one;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_create_errhandler(handler, &errhandler));
    OK(MPI_Comm_set_errhandler(comm, errhandler));
    OK(MPI_Errhandler_free(&errhandler));
    OK(MPI_Irecv(&one, 1, MPI_INT, rank, 0, comm, &request));
    OK(MPI_Send(two, 2, MPI_INT, rank, 0, comm));
    MPI_Comm stale = comm;
    OK(MPI_Comm_free(&comm));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(handled == MPI_ERR_TRUNCATE && handled_size == size, "class %d, size %d", handled, handled_size);
    CHECK(class_of(MPI_Comm_size(stale, &one)) == MPI_ERR_COMM, "the handle outlived the handler");
}

static void codes(void) {
    char text[MPI_MAX_ERROR_STRING];
    int length, class, code, flag, *last;
    int failure = MPI_Send(NULL, 0, MPI_INT, 4711, 0, WORLD);
    MPI_Barrier(MPI_COMM_NULL);
    OK(MPI_Error_string(failure, text, &length));
    CHECK(strstr(text, "MPI_Send") && strstr(text, "4711") && length == (int)strlen(text), "%.200s", text);
    CHECK(failure <= MPI_ERR_LASTCODE, "code %d", failure);
    OK(MPI_Add_error_class(&class));
    OK(MPI_Add_error_code(class, &code));
    OK(MPI_Add_error_string(code, "mine"));
    OK(MPI_Error_string(code, text, &length));
    OK(MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag));
    CHECK(class_of(code) == class && !strcmp(text, "mine") && *last >= class, "an added code");
}

static void handles_and_statuses(void) {
    MPI_Datatype type;
    MPI_Status status, back;
    MPI_Fint in_fortran[MPI_F_STATUS_SIZE];
    MPI_Count count;
    char name[MPI_MAX_OBJECT_NAME];
    int length, sent = 0;
    OK(MPI_Type_contiguous(2, MPI_INT, &type));
    CHECK(MPI_Type_f2c(MPI_Type_c2f(type)) == type, "a derived type in Fortran");
    OK(MPI_Type_get_name(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE_INT)), name, &length));
    CHECK(!strcmp(name, "MPI_DOUBLE_INT"), "%s", name);
    MPI_Comm mistaken;
    memcpy(&mistaken, &type, sizeof mistaken);
    CHECK(class_of(MPI_Barrier(mistaken)) == MPI_ERR_COMM, "a datatype passed for a communicator");
    OK(MPI_Sendrecv_replace(&sent, 1, MPI_INT, rank, 7, rank, 7, WORLD, &status));
    OK(MPI_Status_set_elements_x(&status, MPI_BYTE, 5000000000));
    OK(MPI_Status_c2f(&status, in_fortran));
    OK(MPI_Status_f2c(in_fortran, &back));
    OK(MPI_Get_elements_x(&back, MPI_BYTE, &count));
    CHECK(back.MPI_SOURCE == rank && in_fortran[MPI_F_TAG] == 7 && count == 5000000000, "a status");
}

/* A freed handle stays refused while its place is reused, and millions of live ones stay apart. */
static void table(void) {
    enum { MANY = 2200000 };
    MPI_Info *infos = malloc(MANY * sizeof *infos), stale;
    int keys, marked = 0;
    OK(MPI_Info_create(&infos[0]));
    stale = infos[0];
    for (int reuse = 1; reuse < 64; reuse++) {
        OK(MPI_Info_free(&infos[0]));
        OK(MPI_Info_create(&infos[0]));
        CHECK(class_of(MPI_Info_get_nkeys(stale, &keys)) == MPI_ERR_INFO, "after %d reuses", reuse);
    }
    OK(MPI_Info_set(infos[0], "marked", "true"));
    for (int i = 1; i < MANY; i++) OK(MPI_Info_create(&infos[i]));
    for (int i = 0; i < MANY; i++, marked += keys) OK(MPI_Info_get_nkeys(MPI_Info_f2c(MPI_Info_c2f(infos[i])), &keys));
    CHECK(marked == 1, "%d handles lead to one object", marked);
    free(infos);
}

int main(void) {
    start();
    attributes();
    late_error();
    codes();
    if (rank == 0) table();
    handles_and_statuses();
    return finish(WORLD, "abi_objects");
}
