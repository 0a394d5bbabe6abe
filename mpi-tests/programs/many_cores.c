/* Preloaded, this makes a process believe that it may run on 256 processors. */
#define _GNU_SOURCE
#include <sched.h>

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set) {
    (void)pid;
    CPU_ZERO_S(size, set);
    for (int processor = 0; processor < 256; processor++) CPU_SET_S(processor, size, set);
    return 0;
}
