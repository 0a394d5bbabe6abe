// ranks: 2
// abis: standard
// Calls with a buffer look for a GPU's driver without the loader's lock, also after a library has been loaded.
#include "check.h"
#include <dlfcn.h>

static int walks;

int dl_iterate_phdr(int (*visit)(), void *data) {
    walks++;
    return ((int (*)())dlsym(RTLD_NEXT, "dl_iterate_phdr"))(visit, data);
}

static int walks_of_some_calls(void) {
    int before = walks, word = 1, sum;
    for (int i = 0; i < 50; i++) {
        OK(MPI_Sendrecv_replace(&word, 1, MPI_INT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Allreduce(&word, &sum, 1, MPI_INT, MPI_SUM, WORLD));
    }
    return walks - before;
}

int main(void) {
    start();
    walks_of_some_calls();
    CHECK(walks_of_some_calls() == 0, "the libraries are walked in every call");
    CHECK(dlopen("libresolv.so.2", RTLD_NOW), "%s", dlerror());
    int walked = walks_of_some_calls();
    CHECK(walked > 0 && walked < 10, "the libraries were walked %d times", walked);
    return finish(WORLD, "loader_lock");
}
