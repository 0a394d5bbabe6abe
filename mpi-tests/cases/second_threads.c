// ranks: 2
// runs: 0 | 1 | 2
// Below MPI_THREAD_MULTIPLE, other threads may ask for the rank and make the calls that are always thread-safe, while
// the main thread communicates. They come in bursts, so the lock changes hands often. Arg: the thread level, from 0.
#include "check.h"
#include <pthread.h>

enum { BURSTS = 12, CALLS = 300 };

static _Atomic int is_over;

static void safe_calls(int i) {
    char text[MPI_MAX_ERROR_STRING], value[16] = "";
    int r, s, length = sizeof value, found, class;
    MPI_Info info;
    OK(MPI_Comm_rank(WORLD, &r));
    OK(MPI_Comm_size(WORLD, &s));
    CHECK(r == rank && s == size, "rank %d of %d", r, s);
    snprintf(text, sizeof text, "%d", i);
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "key", text));
    OK(MPI_Info_get_string(info, "key", &length, value, &found));
    CHECK(found && atoi(value) == i, "the info gave '%s' for %d", value, i);
    OK(MPI_Info_free(&info));
    OK(MPI_Error_string(MPI_ERR_TAG, text, &length));
    OK(MPI_Error_class(MPI_ERR_TAG, &class));
    CHECK(length > 0 && class == MPI_ERR_TAG, "class %d", class);
}

static void *visit(void *unused) {
    for (int i = 0; i < CALLS; i++) safe_calls(i);
    return unused;
}

static void *send_visitors(void *unused) {
    for (int burst = 0; burst < BURSTS; burst++) {
        pthread_t other;
        pthread_create(&other, NULL, visit, NULL);
        visit(NULL);
        pthread_join(other, NULL);
        usleep(10000);
    }
    MPI_Session session;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    OK(MPI_Session_finalize(&session));
    is_over = 1;
    return unused;
}

int main(int argc, char **argv) {
    start_at((int[]){MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED}[arg(argc, argv, 1, 1)]);
    pthread_t thread;
    pthread_create(&thread, NULL, send_visitors, NULL);
    for (int round = 0, all_over = 0; !all_over; round++) {
        int mine = is_over, got = -1;
        OK(MPI_Send(&round, 1, MPI_INT, !rank, 0, WORLD));
        OK(MPI_Recv(&got, 1, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(got == round, "round %d got %d", round, got);
        safe_calls(round);
        OK(MPI_Allreduce(&mine, &all_over, 1, MPI_INT, MPI_MIN, WORLD));
    }
    pthread_join(thread, NULL);
    return finish(WORLD, "second_threads");
}
