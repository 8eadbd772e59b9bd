/*
 * Preloaded by `perflow trace --region`. It answers the markers of perflow.h, and tells the
 * recorder of each entry to the region and each exit from it.
 *
 * Its only way to the recorder is Valgrind's log of system calls. So it asks for the process group
 * of a pid that cannot exist. plugin/perflow/trace/lackey.py has the two numbers too.
 */
#include "base/objects.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "include/perflow.h"

enum { ENTERS = 0x50464c02, LEAVES = 0x50464c03, MOST_DEPTH = 128 };

static __thread struct {
    uint64_t names[MOST_DEPTH];
    unsigned depth, beyond;
} regions;
static uint64_t wanted;

static uint64_t hash_of(const char *name, size_t length) {
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ hash >> 32 ^ (unsigned char)name[i]) * 0x9e3779b97f4a7c15ULL;
    return hash;
}

/* Before the program can change its environment. */
__attribute__((constructor)) static void read_wanted(void) {
    const char *name = getenv("PERFLOW_TRACE_REGION");
    wanted = name ? hash_of(name, strlen(name)) : wanted;
}

static void announce(uint64_t name, pid_t what) {
    if (name == wanted) {
        const int saved = errno;
        getpgid(what);
        errno = saved;
    }
}

static void end(uint64_t name) {
    unsigned found = regions.depth;
    while (found && regions.names[found - 1] != name)
        found--;
    while (found && regions.depth >= found)
        announce(regions.names[--regions.depth], LEAVES);
}

static void mark(int what, const char *name, size_t length) {
    if (!length)
        return;
    if (!wanted) /* a library's constructor may come before ours */
        read_wanted();
    const uint64_t hash = hash_of(name, length);
    if (what == PERFLOW_BEGIN && regions.depth == MOST_DEPTH)
        regions.beyond++;
    else if (what == PERFLOW_BEGIN)
        announce(regions.names[regions.depth++] = hash, ENTERS);
    else if (what == PERFLOW_END && regions.beyond)
        regions.beyond--;
    else if (what == PERFLOW_END)
        end(hash);
}

typedef sighandler_t set_handler(int number, sighandler_t handler);

static sighandler_t answer(set_handler **real, const char *symbol, int number,
                           sighandler_t handler) {
    if (number == PERFLOW_MARKERS_1)
        return (sighandler_t)(void (*)(void))mark;
    if (!*real)
        *real = (set_handler *)pf_next_symbol(symbol);
    return (*real)(number, handler);
}

#pragma GCC visibility push(default)

sighandler_t signal(int number, sighandler_t handler) {
    static set_handler *real;
    return answer(&real, "signal", number, handler);
}

/* What `signal` becomes in a program that is compiled as strict ISO C. */
sighandler_t __sysv_signal(int number, sighandler_t handler) {
    static set_handler *real;
    return answer(&real, "__sysv_signal", number, handler);
}

#pragma GCC visibility pop
