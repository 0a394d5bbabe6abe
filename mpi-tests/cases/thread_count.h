// How many threads this process has, without the one that qemu keeps for itself.
#include <dirent.h>

static int threads(void) {
    int entries = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) entries++;
    closedir(tasks);
    return entries - 2 - (getenv("QEMU_LD_PREFIX") != NULL);
}
