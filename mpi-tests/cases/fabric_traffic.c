// ranks: 3
// launch: -genv TUTTI_TRANSPORT fabric | -genv TUTTI_TRANSPORT fabric -genv TUTTI_FABRIC_REGISTER on
// abis: mpich
// Over the fabric: no provider takes a signal, a rank connects only to those it sends to, messages on both sides of
// each size limit arrive whole and in order, and only long send buffers are registered, unless the setting asks for more.
#include "check.h"
#include <dlfcn.h>

/* Tutti's own handler, which prints the stack of a crash, goes only where the program has none. */
static int is_for_crashes(const struct sigaction *before, const struct sigaction *after) {
    Dl_info handler, tutti;
    return before->sa_handler == SIG_DFL && dladdr((void *)after->sa_handler, &handler) &&
           dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &tutti) && handler.dli_fbase == tutti.dli_fbase;
}

static void own_handler(int signal) { _exit(signal); }

static unsigned long long counter(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static MPI_T_pvar_handle watch(MPI_T_pvar_session session, const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    return handle;
}

/* Ranks 0 and 1 swap all lengths at once, with `stride` ints between the elements that rank 0 holds. */
static void swap_lengths(int stride) {
    enum { LENGTHS = 9, LONGEST = 700001 };
    static const int counts[LENGTHS] = {LONGEST, 0, 1, 1006, 1007, 49160, 49161, 4105, LONGEST};
    int step = rank ? 1 : stride, *in = calloc(2 * LENGTHS * LONGEST * step, sizeof *in), *out = in + LENGTHS * LONGEST * step;
    MPI_Request requests[2 * LENGTHS];
    MPI_Status statuses[2 * LENGTHS];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int m = 0; m < LENGTHS; m++) {
        for (int i = 0; i < counts[m]; i++) out[(m * LONGEST + i) * step] = 31 * i + m + rank;
        OK(MPI_Isend(out + m * LONGEST * step, counts[m], spaced, !rank, m, WORLD, &requests[LENGTHS + m]));
        OK(MPI_Irecv(in + m * LONGEST * step, LONGEST, spaced, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[m]));
    }
    OK(MPI_Waitall(2 * LENGTHS, requests, statuses));
    for (int m = 0, count; m < LENGTHS; m++) {
        MPI_Get_count(&statuses[m], spaced, &count);
        CHECK(statuses[m].MPI_TAG == m && count == counts[m], "message %d has tag %d", m, statuses[m].MPI_TAG);
        for (int i = 0; i < count; i++) CHECK(in[(m * LONGEST + i) * step] == 31 * i + m + !rank, "item %d of %d", i, m);
    }
    MPI_Type_free(&spaced);
    free(in);
}

int main(void) {
    struct sigaction before[SIGSYS], after;
    int provided;
    MPI_T_pvar_session session;
    signal(SIGBUS, own_handler);
    for (int signal = 1; signal < SIGSYS; signal++) sigaction(signal, NULL, &before[signal]);
    start();
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle connections = watch(session, "fabric_connections", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle registrations = watch(session, "fabric_registrations", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle direct = watch(session, "fabric_direct_transfers", MPI_T_PVAR_CLASS_COUNTER);
    if (rank < 2) {
        swap_lengths(1);
        swap_lengths(2);
        const char *provider = getenv("FI_PROVIDER");
        int is_udp = provider && !strcmp(provider, "udp");
        CHECK(!counter(session, direct) == is_udp, "%llu messages went directly", counter(session, direct));
        /* Six of the sends are long and contiguous on rank 1, and three on rank 0. */
        unsigned long long exposed = is_udp ? 0 : 3 + 3 * rank, registered = counter(session, registrations);
        CHECK(getenv("TUTTI_FABRIC_REGISTER") ? registered > exposed : registered == exposed, "%llu registered", registered);
    }
    CHECK(counter(session, connections) == (rank < 2), "%llu connections", counter(session, connections));
    /* An earlier message from rank 2 would be confirmed, which takes a connection. */
    if (rank < 2) OK(MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD));
    for (int other = 0; rank == 2 && other < 2; other++) OK(MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE));
    for (int signal = 1; signal < SIGSYS; signal++) {
        sigaction(signal, NULL, &after);
        CHECK(after.sa_handler == before[signal].sa_handler || is_for_crashes(&before[signal], &after),
              "the handler of signal %d has changed", signal);
    }
    return finish(WORLD, "fabric_traffic");
}
