/* Preloaded, it plays a parallel file system for the files named played.*, with each process as a client of its own.
 * PLAYED_MAGIC is what statfs says, and a file of any kind refuses synchronous writes.
 *
 * Lustre has eight targets. It checks a layout as its metadata server does, keeps it in NAME-layout, and adds a line
 * to NAME-writes for each stripe that a write touches: target, host, rank, offset and length.
 *
 * BeeGFS holds writes, and keeps what it has read, until a descriptor is closed or synchronised.
 *
 * The runtime makes some of these calls without libc, so seccomp turns them into signals. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <ucontext.h>
#include <unistd.h>

enum { LUSTRE = 0x0BD00BD0, BEEGFS = 0x19830326, LOV_MAGIC_V1 = 0x0BD10BD0, TARGETS = 8, ANY = 0xffff };
enum { DELAY_CREATE = O_NOCTTY | FASYNC, SMALLEST_STRIPE = 65536 };
/* As a call's last argument, it lets the call through. */
enum { PASS = 0x5eed };

struct __attribute__((packed)) layout {
    uint32_t magic, pattern;
    uint64_t id[2];
    uint32_t stripe_size;
    uint16_t stripe_count, stripe_offset;
    struct __attribute__((packed)) {
        uint64_t id[2];
        uint32_t generation, target;
    } objects[TARGETS];
};

static long magic;
static char cache[1 << 20], is_held[sizeof cache];
static ssize_t cached = -1;
static int holder = -1;

static int refuse(int cause) {
    errno = cause;
    return -1;
}

static int is_played_name(const char *path) { return strncmp(basename(path), "played.", 7) == 0; }

static int is_played(int descriptor, char path[4096]) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, 4000);
    path[length < 0 ? 0 : length] = 0;
    return is_played_name(path);
}

static int open_beside(const char *path, const char *ending, int flags) {
    char name[4200];
    snprintf(name, sizeof name, "%s-%s", path, ending);
    return syscall(SYS_openat, AT_FDCWD, name, flags, 0666);
}

static long get_layout(const char *path, struct layout *layout) {
    int stored = open_beside(path, "layout", O_RDONLY);
    if (stored < 0) return -ENODATA;
    long length = read(stored, layout, sizeof *layout);
    syscall(SYS_close, stored);
    return length;
}

static long set_layout(const char *path, const struct layout *asked, size_t length) {
    struct layout layout = {0};
    if (length < offsetof(struct layout, objects)) return -ERANGE;
    if (get_layout(path, &layout) > 0) return 0;
    if (asked->magic != LOV_MAGIC_V1 || asked->pattern > 1 || asked->stripe_size % SMALLEST_STRIPE) return -EINVAL;
    if (asked->stripe_offset != ANY && asked->stripe_offset >= TARGETS) return -EINVAL;
    layout = (struct layout){LOV_MAGIC_V1, 1, .stripe_size = asked->stripe_size ?: 1 << 20, .stripe_offset = ANY};
    layout.stripe_count = asked->stripe_count > TARGETS ? TARGETS : asked->stripe_count ?: 1;
    for (int stripe = 0; stripe < layout.stripe_count; stripe++)
        layout.objects[stripe].target = ((asked->stripe_offset == ANY ? 5 : asked->stripe_offset) + stripe) % TARGETS;
    int stored = open_beside(path, "layout", O_WRONLY | O_CREAT);
    long written = write(stored, &layout, offsetof(struct layout, objects[layout.stripe_count]));
    syscall(SYS_close, stored);
    return written > 0 ? 0 : -EIO;
}

static long play(int call, const long argument[5]) {
    char path[4096];
    if (call != SYS_statfs && is_played(argument[0], path)) {
        if (magic != LUSTRE || strcmp((char *)argument[1], "lustre.lov")) return -EOPNOTSUPP;
        if (call == SYS_fsetxattr) return set_layout(path, (void *)argument[2], argument[3]);
        return argument[3] < (long)sizeof(struct layout) ? -ERANGE : get_layout(path, (void *)argument[2]);
    }
    long result = syscall(call, argument[0], argument[1], argument[2], argument[3], argument[4], (long)PASS);
    if (result < 0) return -errno;
    if (call == SYS_statfs && getcwd(path, sizeof path) && strncmp((char *)argument[0], path, strlen(path)) == 0)
        ((struct statfs *)argument[1])->f_type = magic;
    return result;
}

static void trapped(int signal, siginfo_t *info, void *context) {
    (void)signal;
    greg_t *in = ((ucontext_t *)context)->uc_mcontext.gregs;
    int saved = errno;
    in[REG_RAX] = play(info->si_syscall, (long[]){in[REG_RDI], in[REG_RSI], in[REG_RDX], in[REG_R10], in[REG_R8]});
    errno = saved;
}

__attribute__((constructor)) static void install(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[5])),
        BPF_JUMP(BPF_JMP | BPF_JEQ, PASS, 4, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_statfs, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_fgetxattr, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_fsetxattr, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
    };
    magic = strtol(getenv("PLAYED_MAGIC"), NULL, 16);
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = trapped, .sa_flags = SA_SIGINFO}, NULL);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof steps / sizeof *steps, steps}))
        abort();
}

int open64(const char *name, int flags, ...) {
    char path[4096];
    va_list list;
    va_start(list, flags);
    int mode = va_arg(list, int);
    va_end(list);
    if (is_played_name(name) && flags & O_DSYNC) return refuse(EINVAL);
    int descriptor = syscall(SYS_openat, AT_FDCWD, name, flags, mode);
    int gives_layout = magic == LUSTRE && flags & O_ACCMODE && (flags & DELAY_CREATE) != DELAY_CREATE;
    if (descriptor >= 0 && gives_layout && is_played(descriptor, path))
        set_layout(path, &(struct layout){LOV_MAGIC_V1, .stripe_offset = ANY}, sizeof(struct layout));
    return descriptor;
}

static void send_held_writes(void) {
    for (size_t start = 0, end; holder >= 0 && start < sizeof cache; start = end + 1) {
        for (end = start; end < sizeof cache && is_held[end]; end++) is_held[end] = 0;
        if (end > start) syscall(SYS_pwrite64, holder, cache + start, end - start, start);
    }
    holder = -1;
    cached = -1;
}

static int is_on_beegfs(int descriptor) { return magic == BEEGFS && is_played(descriptor, (char[4096]){0}); }

ssize_t pwrite64(int descriptor, const void *from, size_t length, off64_t offset) {
    char path[4096];
    struct layout layout;
    if (is_on_beegfs(descriptor)) {
        if (offset + length > sizeof cache) return refuse(EFBIG);
        memcpy(cache + offset, from, length);
        memset(is_held + offset, 1, length);
        holder = descriptor;
        return length;
    }
    if (magic == LUSTRE && is_played(descriptor, path)) {
        if (get_layout(path, &layout) < 0) return refuse(EBADF);
        int log = open_beside(path, "writes", O_WRONLY | O_CREAT | O_APPEND);
        for (size_t at = offset, size = layout.stripe_size, part; at < offset + length; at += part) {
            part = size - at % size < offset + length - at ? size - at % size : offset + length - at;
            dprintf(log, "%u %s %s %zu %zu\n", layout.objects[at / size % layout.stripe_count].target,
                    getenv("PMI_HOSTNAME"), getenv("PMI_RANK"), at, part);
        }
        syscall(SYS_close, log);
    }
    return syscall(SYS_pwrite64, descriptor, from, length, offset);
}

ssize_t pread64(int descriptor, void *into, size_t length, off64_t offset) {
    if (!is_on_beegfs(descriptor)) return syscall(SYS_pread64, descriptor, into, length, offset);
    if (holder >= 0) send_held_writes();
    if (cached < 0) cached = syscall(SYS_pread64, descriptor, cache, sizeof cache, 0);
    if (offset >= cached) return 0;
    if (length > (size_t)(cached - offset)) length = cached - offset;
    memcpy(into, cache + offset, length);
    return length;
}

int fdatasync(int descriptor) {
    if (is_on_beegfs(descriptor)) send_held_writes();
    return syscall(SYS_fdatasync, descriptor);
}

int close(int descriptor) {
    if (is_on_beegfs(descriptor)) send_held_writes();
    return syscall(SYS_close, descriptor);
}
