/* Records each start of a program, so that one which the tracer does not reach shows, and each child that a signal ends. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trace.h"

/* A script may go on, and succeed, after one of its commands was killed. */
static int ended(int status) {
    if (status != -1 && WIFSIGNALED(status)) record_text(KILLED, (char[]){'0' + WTERMSIG(status) / 10, '0' + WTERMSIG(status) % 10, 0});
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
int pclose(FILE *pipe) { return ended(NEXT(pclose)(pipe)); }

int system(const char *line) {
    if (line) record_text(STARTING, "sh");
    return ended(NEXT(system)(line));
}

FILE *popen(const char *line, const char *mode) {
    record_text(STARTING, "sh");
    return NEXT(popen)(line, mode);
}

/* reroot.c has its own. */
#ifndef REROOT
static __typeof__(execve) *next_execve;
static __typeof__(execvpe) *next_execvpe;

/* Looked up early, as dlsym is not safe after vfork. */
__attribute__((constructor)) static void find_next(void) {
    next_execve = dlsym(RTLD_NEXT, "execve");
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
}

/* The C library's own search of PATH cannot be seen from here, so it is repeated. `found` has PATH_MAX bytes. */
static const char *search(const char *name, char *found) {
    if (strchr(name, '/')) return name;
    for (const char *folder = variable("PATH") ? variable("PATH") : "/bin:/usr/bin"; folder;) {
        const char *end = strchrnul(folder, ':');
        snprintf(found, PATH_MAX, "%.*s%s%s", (int)(end - folder), folder, end > folder ? "/" : "", name);
        int is_found = syscall(SYS_faccessat, AT_FDCWD, found, X_OK) == 0;
        record_result(PRESENT, AT_FDCWD, found, is_found);
        if (is_found) return found;
        folder = *end ? end + 1 : NULL;
    }
    return "";
}

static void not_started(const char *path) {
    record_text(NOT_STARTED, path);
    record_result(PRESENT, AT_FDCWD, path, 0);
}

int execve(const char *path, char *const argv[], char *const envp[]) {
    if (!next_execve) find_next();
    record_text(STARTING, path);
    next_execve(path, argv, envp);
    return not_started(path), -1;
}

int execvpe(const char *name, char *const argv[], char *const envp[]) {
    if (!next_execvpe) find_next();
    const char *path = search(name, (char[PATH_MAX]){0});
    record_text(STARTING, path);
    next_execvpe(name, argv, envp);
    return not_started(path), -1;
}

/* No beginning matches this start. */
int fexecve(int fd, char *const argv[], char *const envp[]) {
    record_text(STARTING, "");
    NEXT(fexecve)(fd, argv, envp);
    return not_started(""), -1;
}

int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
int execvp(const char *name, char *const argv[]) { return execvpe(name, argv, environ); }

#define EXECL(name, start, envp)                                  \
    int name(const char *path, const char *first, ...) {          \
        va_list rest;                                             \
        size_t count = 1;                                         \
        va_start(rest, first);                                    \
        while (va_arg(rest, char *)) count++;                     \
        va_end(rest);                                             \
        char *argv[count + 1];                                    \
        argv[0] = (char *)first;                                  \
        va_start(rest, first);                                    \
        for (size_t i = 1; i <= count; i++) argv[i] = va_arg(rest, char *); \
        char **variables = envp;                                  \
        va_end(rest);                                             \
        return start(path, argv, variables);                      \
    }
EXECL(execl, execve, environ)
EXECL(execlp, execvpe, environ)
EXECL(execle, execve, va_arg(rest, char **))

static int spawned(int error, const char *path) {
    if (error) errno = error, not_started(path);
    return error;
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                char *const argv[], char *const envp[]) {
    record_text(STARTING, path);
    return spawned(NEXT(posix_spawn)(pid, path, actions, attributes, argv, envp), path);
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const argv[], char *const envp[]) {
    const char *path = search(name, (char[PATH_MAX]){0});
    record_text(STARTING, path);
    return spawned(NEXT(posix_spawnp)(pid, name, actions, attributes, argv, envp), path);
}
#endif
