// ranks: 1 3
// A child that does not get through MPI_Init, or a count beyond the limits, makes MPI_Comm_spawn return MPI_ERR_SPAWN on
// every parent, with the cause on the root. The other children end, and the parents go on to a spawn that works.
#include "check.h"
#include <limits.h>
#include <sys/resource.h>

enum { CHILDREN = 3 };

static int child(const char *fate, int victim) {
    if (atoi(getenv("PMI_RANK")) == victim) {
        MPI_Comm parent;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (!strcmp(fate, "succeed")) return 0;
        if (!strcmp(fate, "fail")) return 3;
        if (!strcmp(fate, "crash")) raise(SIGSEGV);
        if (!strcmp(fate, "abort")) MPI_Abort(WORLD, 4);
        if (!strcmp(fate, "setting")) setenv("TUTTI_COLL", "bcast=unheard", 1);
        if (!strcmp(fate, "memory")) setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, 1 << 20});
        MPI_Init(NULL, NULL);
        MPI_Comm_get_parent(&parent);
        CHECK(0, "MPI_Init has returned despite \"%s\"", fate);
        return 1;
    }
    MPI_Comm parent;
    start();
    MPI_Comm_get_parent(&parent);
    MPI_Barrier(parent);
    MPI_Comm_disconnect(&parent);
    return MPI_Finalize();
}

static void expect_failure(int e, const char *fate, const char *cause) {
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    if (e) MPI_Error_string(e, text, &length);
    CHECK(class_of(e) == MPI_ERR_SPAWN && (rank || strstr(text, cause)), "%s: class %d: %.200s", fate, class_of(e), text);
}

int main(int argc, char **argv) {
    if (argc > 2) return child(argv[1], atoi(argv[2]));
    start();
    char *fates[][2] = {{"succeed", "status 0 without calling MPI_Init"},
                        {"fail", "status 3 without calling MPI_Init"},
                        {"crash", "SIGSEGV"},
                        {"abort", "MPI_Abort"},
                        {"setting", "unheard"},
                        {"memory", "of spawned job"}};
    MPI_Comm inter;
    /* qemu ignores RLIMIT_AS, which the last fate takes. */
    int tried = getenv("QEMU_LD_PREFIX") ? 5 : 6;
    for (int i = 0; i < 2 * tried; i++) {
        int codes[CHILDREN] = {0};
        char *words[] = {fates[i / 2][0], i % 2 ? "2" : "0", NULL};
        int e = MPI_Comm_spawn(argv[0], words, CHILDREN, MPI_INFO_NULL, 0, WORLD, &inter, codes);
        expect_failure(e, words[0], fates[i / 2][1]);
        for (int c = 0; c < CHILDREN; c++) CHECK(class_of(codes[c]) == MPI_ERR_SPAWN, "%s: code %d", words[0], codes[c]);
    }
    char *healthy[] = {"live", "-1", NULL};
    for (int count = 100000, i = 0; i < 2; i++, count = INT_MAX)
        expect_failure(MPI_Comm_spawn(argv[0], healthy, count, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE),
                       "absurd", "limit");
    OK(MPI_Comm_spawn(argv[0], healthy, CHILDREN, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE));
    OK(MPI_Barrier(inter));
    OK(MPI_Comm_disconnect(&inter));
    return finish(WORLD, "spawn_failures");
}
