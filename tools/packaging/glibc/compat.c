// The functions of today's C library that glibc 2.28 lacks, or has in another form. Up to 2.32, the static part of the
// library put their like into every program. build.rs gives FIRST_VERSION, the name of glibc's earliest symbol version.

#define HIDDEN __attribute__((visibility("hidden")))
#define FIRST(alias, name) __asm__(".symver " #alias ", " #name "@" FIRST_VERSION)

// Asks for the kernel's `struct stat`, which on 64-bit processors is also glibc's `stat` and `stat64`.
enum { KERNEL_LAYOUT = 0 };

#define STAT(name, old, Subject)                                                                     \
    int first_##name(int layout, Subject subject, void *result);                                     \
    FIRST(first_##name, old);                                                                        \
    HIDDEN int name(Subject subject, void *result) { return first_##name(KERNEL_LAYOUT, subject, result); }

STAT(stat, __xstat, const char *)
STAT(stat64, __xstat64, const char *)
STAT(lstat, __lxstat, const char *)
STAT(lstat64, __lxstat64, const char *)
STAT(fstat, __fxstat, int)
STAT(fstat64, __fxstat64, int)

typedef void Constructor(int count, char **arguments, char **environment);

// Weak, since not every linker gives them to a library, which drops the rest of this file.
HIDDEN extern Constructor *__init_array_start[] __attribute__((weak)), *__init_array_end[] __attribute__((weak));

static void construct(int count, char **arguments, char **environment) {
    for (Constructor **each = __init_array_start; each != __init_array_end; each++) (*each)(count, arguments, environment);
}

int first_start_main(void *main, int count, char **arguments, Constructor *init, void *fini, void *loader_fini, void *stack);
FIRST(first_start_main, __libc_start_main);

// Today's start-up code passes no `init`, and leaves the program's constructors to the C library. An old one would skip them.
HIDDEN int __libc_start_main(void *main, int count, char **arguments, void *init, void *fini, void *loader_fini, void *stack) {
    return first_start_main(main, count, arguments, construct, fini, loader_fini, stack);
}
