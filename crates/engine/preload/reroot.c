/* Lets a command on a worker see the paths of the machine that sent it, with no privileges.
 *
 * The action's folder holds a mirror of the files in root/, and for each program its loader and libraries in
 * loaders/. src/remote/remote_action.rs lays them out. files.c redirects the calls that it records; the rest are here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trace.h"

static char top[PATH_MAX], mirror[PATH_MAX + 8], own_program[PATH_MAX];

static int is_below(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

const char *into_mirror(const char *path, char *buffer) {
    if (!path || *path != '/' || is_below(path, "/dev") || is_below(path, "/proc") || is_below(path, "/sys")) return path;
    snprintf(buffer, 2 * PATH_MAX, "%s%s", mirror, path);
    return buffer;
}

char *as_seen(char *path) {
    if (!path || !*mirror || !is_below(path, mirror)) return path;
    const char *rest = path[strlen(mirror)] ? path + strlen(mirror) : "/";
    return memmove(path, rest, strlen(rest) + 1);
}

/* As realpath, but not recorded. */
static int resolve(const char *path, char *resolved) {
    static char *(*next)(const char *, char *);
    if (!next) next = dlsym(RTLD_NEXT, "realpath");
    return as_seen(next(real(path), resolved)) != NULL;
}

void enter(char **argv, char *spelled, char *resolved) {
    const char *inherited = variable("CUBINET_TOP");
    if (inherited) {
        snprintf(top, sizeof top, "%s", inherited);
    } else if (syscall(SYS_getcwd, top, sizeof top) == 2) {
        *top = 0;
    }
    snprintf(mirror, sizeof mirror, "%s/root", top);
    if (!inherited) {
        char log[PATH_MAX + 8];
        snprintf(log, sizeof log, "%s/trace", top);
        close(syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_CREAT, 0644));
        if (setenv("CUBINET_TOP", top, 1) || setenv("CUBINET_TRACE", log, 1) || chdir(variable("CUBINET_CWD"))) _exit(126);
    }
    snprintf(spelled, PATH_MAX, "%s", variable("CUBINET_PROGRAM"));
    if (!resolve(spelled, own_program)) _exit(126);
    strcpy(resolved, own_program);
    /* The loader put the program's real path there. */
    argv[0] = program_invocation_name = variable("CUBINET_ARGV0");
}

static size_t count(char *const *words) {
    size_t number = 0;
    while (words[number]) number++;
    return number;
}

/* Looks for a bare name on PATH. */
static const char *search(const char *name, char *found) {
    if (strchr(name, '/')) return name;
    record_text(PROGRAM, name);
    for (const char *folder = variable("PATH"); folder && *folder;) {
        const char *end = strchrnul(folder, ':');
        snprintf(found, PATH_MAX, "%.*s/%s", (int)(end - folder), folder, name);
        if (syscall(SYS_faccessat, AT_FDCWD, real(found), X_OK) == 0) return found;
        folder = *end ? end + 1 : end;
    }
    return "";
}

struct spawn {
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* Starts a program through its own loader, in place of this one unless `spawn` is given. Returns an error number. */
static int launch(const char *path, char *const argv[], char *const envp[], const struct spawn *spawn) {
    char resolved[PATH_MAX], libraries[3 * PATH_MAX], loader[4 * PATH_MAX], preload[2 * PATH_MAX];
    char program[2 * PATH_MAX], argv0[2 * PATH_MAX];
    if (!resolve(path, resolved)) return record(ABSENT, AT_FDCWD, path), ENOENT;
    snprintf(libraries, sizeof libraries, "%s/loaders%s", top, resolved);
    snprintf(loader, sizeof loader, "%s/ld.so", libraries);
    snprintf(preload, sizeof preload, "%s/reroot.so", top);
    snprintf(program, sizeof program, "CUBINET_PROGRAM=%s", path);
    snprintf(argv0, sizeof argv0, "CUBINET_ARGV0=%s", argv[0]);

    char *before[] = {loader, "--library-path", libraries, "--preload", preload, (char *)real(resolved)};
    char *words[6 + count(argv)], *variables[count(envp) + 3], **end = variables;
    memcpy(mempcpy(words, before, sizeof before), argv + 1, count(argv) * sizeof *argv);
    *end++ = program, *end++ = argv0;
    for (; *envp; envp++) {
        if (strncmp(*envp, "CUBINET_PROGRAM=", 16) && strncmp(*envp, "CUBINET_ARGV0=", 14)) *end++ = *envp;
    }
    *end = NULL;
    record_text(STARTING, path);
    if (spawn) return NEXT(posix_spawn)(spawn->pid, loader, spawn->actions, spawn->attributes, words, variables);
    syscall(SYS_execve, loader, words, variables);
    return errno;
}

int execve(const char *path, char *const argv[], char *const envp[]) { return errno = launch(path, argv, envp, NULL), -1; }
int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
int execvp(const char *name, char *const argv[]) { return execv(search(name, (char[PATH_MAX]){0}), argv); }

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                char *const argv[], char *const envp[]) {
    return launch(path, argv, envp, &(struct spawn){pid, actions, attributes});
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const argv[], char *const envp[]) {
    return posix_spawn(pid, search(name, (char[PATH_MAX]){0}), actions, attributes, argv, envp);
}

char *getcwd(char *buffer, size_t size) { return as_seen(NEXT(getcwd)(buffer, size)); }

ssize_t readlink(const char *path, char *buffer, size_t size) {
    if (strcmp(path, "/proc/self/exe") != 0) return NEXT(readlink)(real(path), buffer, size);
    size_t length = strnlen(own_program, size);
    return memcpy(buffer, own_program, length), length;
}

/* The tool's name for the file is the mirror's, without the mirror's place. */
int mkstemps(char *pattern, int suffix) {
    char *whole = (char *)real(pattern);
    int fd = NEXT(mkstemps)(whole, suffix);
    if (whole != pattern) strcpy(pattern, as_seen(whole));
    return fd;
}
int mkstemp(char *pattern) { return mkstemps(pattern, 0); }

int chdir(const char *path) { return NEXT(chdir)(real(path)); }
int unlink(const char *path) { return NEXT(unlink)(real(path)); }
int remove(const char *path) { return NEXT(remove)(real(path)); }
int rename(const char *from, const char *to) { return NEXT(rename)(real(from), real(to)); }
int mkdir(const char *path, mode_t mode) { return NEXT(mkdir)(real(path), mode); }

/* gcc takes equal headers with `#pragma once` for one if their times are equal too. CUBINET_DATES has a line for each such
 * header: its real path, a tab, and a number that stands for its time. By descriptor, and 0 for any other file: */
static long dates[1024];

void note_open(const char *path, int fd) {
    if (fd < 0 || fd >= (int)(sizeof dates / sizeof *dates)) return;
    const char *table = variable("CUBINET_DATES"), *line = NULL;
    char resolved[PATH_MAX], start[PATH_MAX + 2];
    int saved = errno, length = 0;
    if (table && resolve(path, resolved)) {
        length = snprintf(start, sizeof start, "\n%s\t", resolved);
        line = strstr(table, start);
    }
    dates[fd] = line ? strtol(line + length, NULL, 10) : 0;
    errno = saved;
}

static int dated_stat(int fd, struct stat *result) {
    int status = syscall(SYS_fstat, fd, result);
    if (status == 0 && fd < (int)(sizeof dates / sizeof *dates) && dates[fd]) result->st_mtime = dates[fd];
    return status;
}

/* Under other names here, as in files.c. */
#define FSTAT(symbol, ...)                            \
    int dated_##symbol(__VA_ARGS__) __asm__(#symbol); \
    int dated_##symbol(__VA_ARGS__) { return dated_stat(fd, result); }
FSTAT(fstat, int fd, void *result)
FSTAT(fstat64, int fd, void *result)
FSTAT(__fxstat, __attribute__((unused)) int version, int fd, void *result)
FSTAT(__fxstat64, __attribute__((unused)) int version, int fd, void *result)

/* A worker may have no locales, and gcc chooses its quotation marks by this. */
char *nl_langinfo(nl_item item) {
    char *codeset = item == CODESET ? variable("CUBINET_CODESET") : NULL;
    return codeset ? codeset : NEXT(nl_langinfo)(item);
}
