// ranks: 2
// launch: --ft
// abis: standard mpich
// A tool hears of a death through the laxest callback that is safe enough, or is told that the event was dropped.
#include "check.h"

#define WORKS(call) CHECK((call) == MPI_SUCCESS, "%s", #call)

static int heard, dropped, freed;
static MPI_Count began;

static void on_death(MPI_T_event_instance event, MPI_T_event_registration handle, MPI_T_cb_safety safety, void *data) {
    unsigned victim, both[2];
    int source;
    MPI_Count when;
    WORKS(MPI_T_event_read(event, 0, &victim));
    WORKS(MPI_T_event_copy(event, both));
    WORKS(MPI_T_event_get_source(event, &source));
    WORKS(MPI_T_event_get_timestamp(event, &when));
    CHECK(MPI_T_event_read(event, 2, &victim) == MPI_T_ERR_INVALID_INDEX, "there are two elements");
    CHECK(victim == 1 && both[0] == 1 && source == 0 && when > began, "rank %u died", victim);
    CHECK(data == &heard && safety != MPI_T_CB_REQUIRE_NONE && handle, "the wrong callback ran");
    heard++;
}

static void on_dropped(MPI_Count count, MPI_T_event_registration handle, int source, MPI_T_cb_safety safety, void *data) {
    dropped += count;
}

static void on_freed(MPI_T_event_registration handle, MPI_T_cb_safety safety, void *data) { ++*(int *)data; }

int main(void) {
    int provided, event, elements = 1;
    MPI_Datatype types[2] = {MPI_BYTE, MPI_BYTE};
    MPI_T_event_registration careful, careless;
    WORKS(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    WORKS(MPI_T_source_get_timestamp(0, &began));
    WORKS(MPI_T_event_get_index("process_failed", &event));
    WORKS(MPI_T_event_get_info(event, NULL, NULL, NULL, types, NULL, &elements, NULL, NULL, NULL, NULL, NULL));
    CHECK(elements == 2 && types[0] == MPI_UNSIGNED && types[1] == MPI_BYTE, "%d elements", elements);
    WORKS(MPI_T_event_handle_alloc(event, NULL, MPI_INFO_NULL, &careful));
    WORKS(MPI_T_event_handle_alloc(event, NULL, MPI_INFO_NULL, &careless));
    WORKS(MPI_T_event_register_callback(careful, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, MPI_INFO_NULL, NULL, on_death));
    WORKS(MPI_T_event_register_callback(careful, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &heard, on_death));
    WORKS(MPI_T_event_register_callback(careless, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, on_death));
    WORKS(MPI_T_event_set_dropped_handler(careless, on_dropped));

    start();
    if (rank == 1) raise(SIGKILL);
    CHECK(MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS, "rank 1 sent nothing");

    WORKS(MPI_T_event_handle_free(careful, &freed, on_freed));
    WORKS(MPI_T_event_handle_free(careless, &freed, on_freed));
    CHECK(MPI_T_event_handle_free(careful, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE, "freed twice");
    CHECK(heard == 1 && dropped == 1 && freed == 2, "%d heard, %d dropped, %d freed", heard, dropped, freed);
    WORKS(MPI_T_finalize());
    return finish(MPI_COMM_SELF, "tools_events");
}
