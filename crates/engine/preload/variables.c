/* Records the variables that a process asks for, set or not. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "trace.h"

/* Some tools ask for the same one thousands of times. */
static int is_new(const char *name) {
    static _Atomic uint64_t seen[1024];
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return atomic_exchange(&seen[hash % 1024], hash) != hash;
}

char *getenv(const char *name) {
    if (is_new(name)) record_text(VARIABLE, name);
    return variable(name);
}

char *secure_getenv(const char *name) { return getauxval(AT_SECURE) ? NULL : getenv(name); }
