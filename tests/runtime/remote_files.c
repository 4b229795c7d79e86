/* Preloaded, it makes the files named remote.* as awkward as a network file system may: each process reads from
 * a copy that lasts until it opens the file again, transfers are short or interrupted, locks are refused, and a
 * full disk shows only when remote.full is synchronised. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LONGEST_TRANSFER = 1000 };
static char copy[1 << 20];
static ssize_t copied = -1;

static int is_named(int descriptor, const char *name) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && strncmp(basename(path), name, strlen(name)) == 0;
}

static int refuse(int cause) {
    errno = cause;
    return -1;
}

static int is_interrupted(void) {
    static int calls;
    return ++calls % 5 == 0;
}

static long last_argument(va_list list) {
    long argument = va_arg(list, long);
    va_end(list);
    return argument;
}

int open64(const char *path, int flags, ...) {
    va_list list;
    va_start(list, flags);
    int descriptor = syscall(SYS_openat, AT_FDCWD, path, flags, last_argument(list));
    if (descriptor >= 0 && is_named(descriptor, "remote.")) copied = -1;
    return descriptor;
}

ssize_t pread64(int descriptor, void *into, size_t length, off64_t offset) {
    if (!is_named(descriptor, "remote.")) return syscall(SYS_pread64, descriptor, into, length, offset);
    if (is_interrupted()) return refuse(EINTR);
    if (copied < 0) copied = syscall(SYS_pread64, descriptor, copy, sizeof copy, 0);
    if (offset >= copied) return 0;
    if (length > LONGEST_TRANSFER) length = LONGEST_TRANSFER;
    if (length > (size_t)(copied - offset)) length = copied - offset;
    memcpy(into, copy + offset, length);
    return length;
}

ssize_t pwrite64(int descriptor, const void *from, size_t length, off64_t offset) {
    if (is_named(descriptor, "remote.")) {
        if (is_interrupted()) return refuse(EINTR);
        if (length > LONGEST_TRANSFER) length = LONGEST_TRANSFER;
        if (offset + length > sizeof copy) return refuse(EFBIG);
        /* A process sees its own writes. */
        if (copied >= 0) memcpy(copy + offset, from, length);
        if (copied >= 0 && copied < (ssize_t)(offset + length)) copied = offset + length;
    }
    return syscall(SYS_pwrite64, descriptor, from, length, offset);
}

int fdatasync(int descriptor) {
    return is_named(descriptor, "remote.full") ? refuse(ENOSPC) : syscall(SYS_fdatasync, descriptor);
}

int flock(int descriptor, int operation) {
    return is_named(descriptor, "remote.") ? refuse(ENOLCK) : syscall(SYS_flock, descriptor, operation);
}

int fcntl(int descriptor, int command, ...) {
    va_list list;
    va_start(list, command);
    long argument = last_argument(list);
    int locks = command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    if (locks && is_named(descriptor, "remote.")) return refuse(ENOLCK);
    return syscall(SYS_fcntl, descriptor, command, argument);
}
