// ranks: 2
// launch: -genv TUTTI_HOST_TIMEOUT 77 -genv TUTTI_SSH relay -genv TUTTI_SINGLE_COPY off
// MPI_T's control variables show the settings, its counters follow each handle's start and stop, every variable is in
// a category, and wrong arguments get MPI_T's own codes.
#include "check.h"

#define GIVES(code, call)                                                                                    \
    do {                                                                                                     \
        int got_ = (call);                                                                                   \
        CHECK(got_ == (code), "code %d from %s", got_, #call);                                               \
    } while (0)
#define WORKS(call) GIVES(MPI_SUCCESS, call)

/* Returns the number of elements. */
static int read_setting(const char *name, MPI_Datatype wanted, void *value, MPI_T_enum *words) {
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    WORKS(MPI_T_cvar_get_index(name, &index));
    WORKS(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, words, NULL, NULL, NULL, NULL));
    CHECK(type == wanted, "the type of %s", name);
    WORKS(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    WORKS(MPI_T_cvar_read(handle, value));
    GIVES(MPI_T_ERR_CVAR_SET_NEVER, MPI_T_cvar_write(handle, value));
    MPI_T_cvar_handle stale = handle;
    WORKS(MPI_T_cvar_handle_free(&handle));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL, "a freed handle is null");
    GIVES(MPI_T_ERR_INVALID_HANDLE, MPI_T_cvar_read(stale, value));
    return count;
}

static void control_variables(void) {
    unsigned long long seconds;
    char text[16];
    int choice, value, items, length = sizeof text;
    MPI_T_enum words;
    read_setting("TUTTI_HOST_TIMEOUT", MPI_UNSIGNED_LONG_LONG, &seconds, &words);
    CHECK(seconds == 77 && words == MPI_T_ENUM_NULL, "the timeout is %llu", seconds);
    GIVES(MPI_T_ERR_INVALID_HANDLE, MPI_T_enum_get_info(words, &items, NULL, NULL));
    CHECK(read_setting("TUTTI_SSH", MPI_CHAR, text, &words) == 6 && !strcmp(text, "relay"), "ssh is %s", text);
    read_setting("TUTTI_SINGLE_COPY", MPI_INT, &choice, &words);
    WORKS(MPI_T_enum_get_item(words, choice, &value, text, &length));
    CHECK(value == choice && !strcmp(text, "off") && length == 4, "single copy is %s", text);
    length = 6;
    WORKS(MPI_T_enum_get_info(words, &items, text, &length));
    CHECK(items == 3 && !strcmp(text, "TUTTI"), "%d items in %s", items, text);
    GIVES(MPI_T_ERR_INVALID_INDEX, MPI_T_enum_get_item(words, items, &value, NULL, NULL));
    GIVES(MPI_T_ERR_INVALID_NAME, MPI_T_cvar_get_index("TUTTI_ABSENT", &value));
    GIVES(MPI_T_ERR_INVALID, MPI_T_cvar_get_index(NULL, &value));
}

static void categories(void) {
    int count, cvars, pvars, children = 0, indices[2] = {-1, -1};
    WORKS(MPI_T_category_get_num(&count));
    WORKS(MPI_T_cvar_get_num(&cvars));
    WORKS(MPI_T_pvar_get_num(&pvars));
    for (int i = 0, c, p, below; i < count; i++, cvars -= c, pvars -= p, children += below)
        WORKS(MPI_T_category_get_info(i, NULL, NULL, NULL, NULL, &c, &p, &below));
    CHECK(!cvars && !pvars && children == count - 1, "%d and %d variables have no category", cvars, pvars);
    WORKS(MPI_T_category_get_categories(0, 1, indices));
    CHECK(indices[0] == 1 && indices[1] == -1, "one index was asked for");
    GIVES(MPI_T_ERR_INVALID_INDEX, MPI_T_category_get_cvars(count, 2, indices));
}

static void exchange(int messages) {
    for (int i = 0; i < messages; i++) OK(MPI_Sendrecv_replace(&i, 1, MPI_INT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE));
}

static MPI_T_pvar_handle meter(MPI_T_pvar_session session, const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    WORKS(MPI_T_pvar_get_index(name, class, &index));
    WORKS(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value = -1;
    WORKS(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void performance_variables(MPI_T_pvar_session session, MPI_T_pvar_session other) {
    MPI_T_pvar_handle sent = meter(session, "packets_sent", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle idle = meter(other, "packets_sent", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle dead = meter(session, "failed_processes", MPI_T_PVAR_CLASS_LEVEL);
    unsigned long long value = 100;
    exchange(3);
    WORKS(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange(5);
    WORKS(MPI_T_pvar_stop(session, sent));
    exchange(7);
    CHECK(value_of(session, sent) == 5 && value_of(other, idle) == 0, "%llu sent", value_of(session, sent));
    WORKS(MPI_T_pvar_start(session, sent));
    WORKS(MPI_T_pvar_write(session, sent, &value));
    exchange(2);
    WORKS(MPI_T_pvar_readreset(session, sent, &value));
    exchange(1);
    CHECK(value == 102 && value_of(session, sent) == 1 && value_of(session, dead) == 0, "%llu before the reset", value);
    GIVES(MPI_T_ERR_PVAR_NO_STARTSTOP, MPI_T_pvar_stop(session, dead));
    GIVES(MPI_T_ERR_PVAR_NO_WRITE, MPI_T_pvar_reset(session, dead));
    GIVES(MPI_T_ERR_INVALID_HANDLE, MPI_T_pvar_read(other, sent, &value));
    GIVES(MPI_T_ERR_INVALID_HANDLE, MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value));
    GIVES(MPI_T_ERR_INVALID_SESSION, MPI_T_pvar_start(MPI_T_PVAR_SESSION_NULL, sent));
}

int main(void) {
    int provided, count;
    MPI_T_pvar_session session, other;
    GIVES(MPI_T_ERR_NOT_INITIALIZED, MPI_T_cvar_get_num(&count));
    WORKS(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    WORKS(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    WORKS(MPI_T_finalize());
    control_variables();
    categories();
    WORKS(MPI_T_pvar_session_create(&session));
    WORKS(MPI_T_pvar_session_create(&other));
    WORKS(MPI_T_pvar_start(session, meter(session, "packets_sent", MPI_T_PVAR_CLASS_COUNTER)));
    start();
    performance_variables(session, other);
    WORKS(MPI_T_finalize());
    GIVES(MPI_T_ERR_NOT_INITIALIZED, MPI_T_finalize());
    WORKS(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    GIVES(MPI_T_ERR_INVALID_SESSION, MPI_T_pvar_session_free(&session));
    return finish(WORLD, "tools_variables");
}
