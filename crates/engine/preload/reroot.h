/* What the tracer needs to know when it runs on a worker, behind reroot.c. Elsewhere a path means itself. */
#define INTERNAL __attribute__((visibility("hidden")))

#ifdef REROOT
/* Takes this process into the mirror. Fills in its program, as it was spelled and resolved. */
INTERNAL void enter(char **argv, char *spelled, char *resolved);
INTERNAL const char *into_mirror(const char *path, char *buffer);

/* Takes the mirror's own place off the front of a path. */
INTERNAL char *as_seen(char *path);

/* Where a path really is. */
#define real(path) into_mirror(path, (char[2 * PATH_MAX]){0})
#else
#define real(path) (path)
static inline char *as_seen(char *path) { return path; }
#endif

#define NEXT(name)                                 \
    ({                                             \
        static __typeof__(name) *next;             \
        if (!next) next = dlsym(RTLD_NEXT, #name); \
        next;                                      \
    })
