/* What a path stands for: on a worker, behind reroot.c; in a compiler that may be paused; elsewhere itself. */
#define INTERNAL __attribute__((visibility("hidden")))

#ifdef REROOT
/* Takes this process into the mirror. Fills in its program, as it was spelled and resolved. */
INTERNAL void enter(char **argv, char *spelled, char *resolved);
INTERNAL const char *into_mirror(const char *path, char *buffer);

/* Takes the mirror's own place off the front of a path. */
INTERNAL char *as_seen(char *path);

/* Lets fstat give the time that the file has on the machine that sent it. */
INTERNAL void note_open(const char *path, int fd);

/* Where a path really is. */
#define real(path) into_mirror(path, (char[2 * PATH_MAX]){0})
#else
static inline char *as_seen(char *path) { return path; }
#endif

#ifdef CHECKPOINT
/* A compiler that may be paused knows its files by aliases, which are the same in every run. */
INTERNAL const char *without_alias(const char *path, char *buffer);
#define real(path) without_alias(path, (char[PATH_MAX]){0})
#define as_logged(path) real(path)

/* These let checkpoint/ see the input being opened. */
INTERNAL struct _IO_FILE *stream_for(const char *path, const char *mode, struct _IO_FILE *file);
INTERNAL void note_open(const char *path, int fd);
INTERNAL int is_own_lookup(const char *path);
#else
#define as_logged(path) (path)
#define stream_for(path, mode, file) (file)
#define is_own_lookup(path) 0
#endif

#if !defined CHECKPOINT && !defined REROOT
#define note_open(path, fd)
#endif

#ifndef real
#define real(path) (path)
#endif

#define NEXT(name)                                 \
    ({                                             \
        static __typeof__(name) *next;             \
        if (!next) next = dlsym(RTLD_NEXT, #name); \
        next;                                      \
    })
