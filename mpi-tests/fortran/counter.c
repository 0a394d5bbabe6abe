// Counts the walks over the loaded libraries.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>

static int count;

int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    __typeof__(dl_iterate_phdr) *real = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    count++;
    return real(visit, data);
}

// How many there were since the last call.
int walks_(void) {
    int since = count;
    count = 0;
    return since;
}
