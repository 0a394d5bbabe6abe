/* Preloaded, it makes NFS a file system that Tutti does not know. DISGUISE lists what that one lacks:
 *
 *     direct      direct I/O
 *     unaligned   direct I/O of parts of blocks
 *     locks       range locks
 *     fallocate   preallocation
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

enum { NFS_MAGIC = 0x6969, UNHEARD_OF = 0x7e57, BLOCK = 512 };

static int lacks(const char *feature) { return getenv("DISGUISE") && strstr(getenv("DISGUISE"), feature); }

static int refuse(int code) {
    errno = code;
    return -1;
}

int fstatfs64(int fd, struct statfs64 *about) {
    int result = REAL(fstatfs64)(fd, about);
    if (result == 0 && about->f_type == NFS_MAGIC) about->f_type = UNHEARD_OF;
    return result;
}

int fcntl(int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (command == F_SETFL && argument & O_DIRECT && lacks("direct")) return refuse(EINVAL);
    if (command >= F_OFD_GETLK && command <= F_OFD_SETLKW && lacks("locks")) return refuse(ENOLCK);
    return REAL(fcntl)(fd, command, argument);
}

int fallocate64(int fd, int mode, off_t offset, off_t bytes) {
    return lacks("fallocate") ? refuse(EOPNOTSUPP) : REAL(fallocate64)(fd, mode, offset, bytes);
}

static int is_misaligned(int fd, size_t bytes, off_t offset) {
    return lacks("unaligned") && (bytes | offset) % BLOCK && fcntl(fd, F_GETFL) & O_DIRECT;
}

ssize_t pread64(int fd, void *data, size_t bytes, off_t offset) {
    return is_misaligned(fd, bytes, offset) ? refuse(EINVAL) : REAL(pread64)(fd, data, bytes, offset);
}

ssize_t pwrite64(int fd, const void *data, size_t bytes, off_t offset) {
    return is_misaligned(fd, bytes, offset) ? refuse(EINVAL) : REAL(pwrite64)(fd, data, bytes, offset);
}
