/*
 * Where a wrapper forwards to: the function that the loader would have given its caller. A Python
 * process may hold several copies of libgomp, or a serial stub beside a real MPI, each private to
 * the libraries that brought it. A call that reached the wrong one would compute wrong results.
 */
#pragma once

#include "base/system.h"
#include "process/modules.h"

/* What one binary's calls go to. */
struct pf_route {
    struct pf_route *next;
    uintptr_t start, end;
    uint64_t unloads; /* that of the address space, when its functions were found */
    void *functions[];
};

/* The functions of one kind of library, by number. */
struct pf_family {
    unsigned count;
    const char *(*name)(unsigned number);
    void **linked; /* those that the program started with, which every caller gets */
    struct pf_route *routes;
};

/* At the runtime's start, when only what the program is linked with has been loaded. */
void pf_routes_begin(void);

void *pf_route_find(struct pf_family *family, unsigned number, uintptr_t caller);

/* NULL if no library has the function. */
static inline void *pf_route(struct pf_family *family, unsigned number, uintptr_t caller) {
    void *function = __atomic_load_n(&family->linked[number], __ATOMIC_RELAXED);
    return function ? function : pf_route_find(family, number, caller);
}
