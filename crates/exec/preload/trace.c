/* Records the files that a process and its children read, write, or look for in vain, and children that are killed.
 *
 * Each event is one append to the file named by CUBINET_TRACE: a letter, a path and a NUL.
 * src/trace.rs reads them. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "reroot.h"

static int log_fd = -1;

INTERNAL void record(char kind, int folder, const char *path) {
    if (log_fd < 0 || !path || !*path) return;
    int saved = errno;
    char event[2 * PATH_MAX + 2] = {kind};
    size_t length = 1;
    if (*path != '/' && kind != PROGRAM) {
        if (folder == AT_FDCWD) {
            syscall(SYS_getcwd, event + 1, PATH_MAX);
        } else {
            char link[32];
            snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
            syscall(SYS_readlinkat, AT_FDCWD, link, event + 1, PATH_MAX - 1);
        }
        as_seen(event + 1);
        length = strlen(event);
        event[length++] = '/';
    }
    size_t rest = strnlen(path, PATH_MAX - 1);
    memcpy(event + length, path, rest);
    event[length + rest] = 0;
    syscall(SYS_write, log_fd, event, length + rest + 1);
    errno = saved;
}

INTERNAL void record_result(char kind, int folder, const char *path, int succeeded) {
    record(succeeded ? kind : errno == ENOENT || errno == ENOTDIR ? ABSENT : PRESENT, folder, path);
}

#ifndef REROOT
/* clang and binutils keep their work in shared libraries. */
static int record_library(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *name = library->dlpi_name;
    if (strstr(name, "libLLVM") || strstr(name, "libclang") || strstr(name, "libbfd")) record(READ, AT_FDCWD, name);
    return 0;
}
#endif

__attribute__((constructor)) static void start(int argc, char **argv) {
    char spelled[PATH_MAX] = {0}, program[PATH_MAX] = {0};
#ifdef REROOT
    enter(argv, spelled, program);
#else
    strncpy(spelled, (const char *)getauxval(AT_EXECFN), sizeof spelled - 1);
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
#endif
    const char *log = getenv("CUBINET_TRACE");
    int fd = log ? syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (fd < 0) return;
    /* Out of the way of shell scripts, which pick low numbers themselves. */
    log_fd = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 200);
    close(fd);
    record(READ, AT_FDCWD, program);
    record(READ, AT_FDCWD, spelled);
    if (argc > 0 && !strchr(argv[0], '/')) record(PROGRAM, AT_FDCWD, argv[0]);
#ifndef REROOT
    dl_iterate_phdr(record_library, NULL);
#endif
}

static int open_at(int folder, const char *path, int flags, mode_t mode) {
    int fd = NEXT(openat64)(folder, real(path), flags, mode);
    char kind = (flags & O_ACCMODE) != O_RDONLY ? WRITTEN : flags & (O_DIRECTORY | O_PATH) ? PRESENT : READ;
    record_result(kind, folder, path, fd >= 0);
    return fd;
}

#define OPEN(name, folder, ...)                                       \
    int name(__VA_ARGS__, int flags, ...) {                           \
        va_list rest;                                                 \
        va_start(rest, flags);                                        \
        int creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;             \
        va_end(rest);                                                 \
        return open_at(folder, path, flags, mode);                    \
    }
OPEN(open, AT_FDCWD, const char *path)
OPEN(open64, AT_FDCWD, const char *path)
OPEN(openat, folder, int folder, const char *path)
OPEN(openat64, folder, int folder, const char *path)
int __open_2(const char *path, int flags) { return open_at(AT_FDCWD, path, flags, 0); }
int __open64_2(const char *path, int flags) { return open_at(AT_FDCWD, path, flags, 0); }

static FILE *opened(FILE *file, const char *path, const char *mode) {
    record_result(*mode == 'r' && !strchr(mode, '+') ? READ : WRITTEN, AT_FDCWD, path, file != NULL);
    return file;
}
FILE *fopen(const char *path, const char *mode) { return opened(NEXT(fopen)(real(path), mode), path, mode); }
FILE *fopen64(const char *path, const char *mode) { return opened(NEXT(fopen64)(real(path), mode), path, mode); }
FILE *freopen(const char *path, const char *mode, FILE *old) { return opened(NEXT(freopen)(real(path), mode, old), path, mode); }

/* A system call, since dlsym cannot reach the __xstat family in glibc 2.33 and later. */
static int stat_at(const char *path, void *result, int flags) {
    int status = syscall(SYS_newfstatat, AT_FDCWD, real(path), result, flags);
    record_result(PRESENT, AT_FDCWD, path, status == 0);
    return status;
}
#define STAT(name, symbol, flags)                                                 \
    int name(const char *, void *) __asm__(#symbol);                              \
    int name(const char *path, void *result) { return stat_at(path, result, flags); }
STAT(traced_stat, stat, 0)
STAT(traced_stat64, stat64, 0)
STAT(traced_lstat, lstat, AT_SYMLINK_NOFOLLOW)
STAT(traced_lstat64, lstat64, AT_SYMLINK_NOFOLLOW)
#define XSTAT(name, flags) \
    int name(int version, const char *path, void *result) { return (void)version, stat_at(path, result, flags); }
XSTAT(__xstat, 0)
XSTAT(__xstat64, 0)
XSTAT(__lxstat, AT_SYMLINK_NOFOLLOW)
XSTAT(__lxstat64, AT_SYMLINK_NOFOLLOW)

int access(const char *path, int mode) {
    int status = NEXT(access)(real(path), mode);
    record_result(PRESENT, AT_FDCWD, path, status == 0);
    return status;
}

DIR *opendir(const char *path) {
    DIR *folder = NEXT(opendir)(real(path));
    record_result(LISTED, AT_FDCWD, path, folder != NULL);
    return folder;
}

/* gcc opens a system header by its resolved path. The path that led there is an input too. */
char *canonicalize_file_name(const char *path) {
    char *resolved = as_seen(NEXT(canonicalize_file_name)(real(path)));
    if (resolved && strcmp(resolved, path) != 0) record(RESOLVED, AT_FDCWD, path);
    return resolved;
}

char *realpath(const char *path, char *buffer) {
    char *resolved = canonicalize_file_name(path);
    if (!resolved || !buffer) return resolved;
    snprintf(buffer, PATH_MAX, "%s", resolved);
    free(resolved);
    return buffer;
}

char *__realpath_chk(const char *path, char *buffer, size_t size) { return (void)size, realpath(path, buffer); }

/* A script may go on, and succeed, after one of its commands was killed. */
static int ended(int status) {
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) record(KILLED, AT_FDCWD, "/");
    return status;
}

/* A system call, since shells wait within signal handlers, where dlsym could deadlock. */
pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    int own;
    if (!status) status = &own;
    pid_t child = syscall(SYS_wait4, wanted, status, options, usage);
    if (child > 0) ended(*status);
    return child;
}
pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }
pid_t waitpid(pid_t wanted, int *status, int options) { return wait4(wanted, status, options, NULL); }
pid_t wait(int *status) { return wait4(-1, status, 0, NULL); }
int system(const char *line) { return ended(NEXT(system)(line)); }
int pclose(FILE *pipe) { return ended(NEXT(pclose)(pipe)); }
