/* Preloaded, this makes a process believe that it may run on 256 processors. With BOUND set, each rank has one of them,
 * dealt in turn to two sockets of 128, whose caches have 4 each. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SOCKET = 128, CACHE = 4 };

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set) {
    int rank = getenv("BOUND") && getenv("PMI_RANK") ? atoi(getenv("PMI_RANK")) : -1;
    (void)pid;
    CPU_ZERO_S(size, set);
    for (int processor = 0; processor < 2 * SOCKET; processor++)
        if (rank < 0 || processor == rank % 2 * SOCKET + rank / 2) CPU_SET_S(processor, size, set);
    return 0;
}

int open64(const char *path, int flags, ...) {
    int processor, sharers = strstr(path, "core_siblings_list") ? SOCKET : strstr(path, "index3/shared") ? CACHE : 0;
    if (getenv("BOUND") && sharers && sscanf(path, "/sys/devices/system/cpu/cpu%d", &processor) == 1) {
        int file = memfd_create("processors", MFD_CLOEXEC), first = processor / sharers * sharers;
        dprintf(file, "%d-%d\n", first, first + sharers - 1);
        lseek(file, 0, SEEK_SET);
        return file;
    }
    va_list more;
    va_start(more, flags);
    mode_t mode = va_arg(more, mode_t);
    va_end(more);
    return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}
