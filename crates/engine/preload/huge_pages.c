/* Serves anonymous mappings from transparent huge pages when CUBINET_HUGE_PAGES is set.
 *
 * The CUDA front ends and gcc map their heaps in small pieces and walk them at random, so they
 * spend much of their time on page faults and TLB misses. */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trace.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, ARENA = 64 << 20 };

static int enabled;
static atomic_flag busy = ATOMIC_FLAG_INIT;
static uintptr_t next, end;

__attribute__((constructor)) static void start(void) {
    enabled = variable("CUBINET_HUGE_PAGES") && sysconf(_SC_PAGESIZE) == PAGE;
}

static void *map(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd, offset);
}

/* Pieces are never reused, so each is zeroed and may be unmapped like any other mapping. */
static void *take_from_arena(size_t size) {
    if (end - next < size) {
        void *arena = map(NULL, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (arena == MAP_FAILED) return NULL;
        madvise(arena, ARENA, MADV_HUGEPAGE);
        next = ((uintptr_t)arena + HUGE_PAGE - 1) & -(uintptr_t)HUGE_PAGE;
        end = (uintptr_t)arena + ARENA;
    }
    next += size;
    return (void *)(next - size);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    int is_heap = !address && protection == (PROT_READ | PROT_WRITE) && (flags & ~MAP_NORESERVE) == (MAP_PRIVATE | MAP_ANONYMOUS);
    if (enabled && is_heap && size > 0 && size <= ARENA / 4 && !atomic_flag_test_and_set(&busy)) {
        void *piece = take_from_arena((size + PAGE - 1) & -(size_t)PAGE);
        atomic_flag_clear(&busy);
        if (piece) return piece;
    }
    return map(address, size, protection, flags, fd, offset);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset) {
    return mmap(address, size, protection, flags, fd, offset);
}
