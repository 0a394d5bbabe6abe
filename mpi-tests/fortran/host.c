// Loads plugins as Python does, without being linked to MPI. Its arguments are steps, each a verb and a library:
// `local`, `global` and `deep` open it, `start` calls MPI_Init through it, `run` calls its `exercise`, `close` unloads it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *found(void *result) {
    if (result) return result;
    puts(dlerror());
    exit(2);
}

int main(int argc, char **argv) {
    int (*finalize)(void) = NULL;
    for (char **step = argv + 1; step < argv + argc; step += 2) {
        const char *verb = step[0], *file = step[1];
        int is_global = !strcmp(verb, "global"), is_deep = !strcmp(verb, "deep");
        if (is_global || is_deep || !strcmp(verb, "local")) {
            found(dlopen(file, RTLD_LAZY | (is_global ? RTLD_GLOBAL : RTLD_LOCAL) | (is_deep ? RTLD_DEEPBIND : 0)));
            continue;
        }
        void *library = found(dlopen(file, RTLD_LAZY | RTLD_NOLOAD));
        dlclose(library);
        if (!strcmp(verb, "start")) {
            ((int (*)(int *, char ***))found(dlsym(library, "MPI_Init")))(NULL, NULL);
            finalize = found(dlsym(library, "MPI_Finalize"));
        }
        if (!strcmp(verb, "run")) ((void (*)(void))found(dlsym(library, "exercise")))();
        if (!strcmp(verb, "close")) dlclose(library);
    }
    return finalize();
}
