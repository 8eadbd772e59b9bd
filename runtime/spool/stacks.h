/* The shared table of call paths. Safe in a signal handler. */
#pragma once

#include "spool/format.h"

#include <stdbool.h>

/* A thread's previous path, outermost first. The next one mostly shares its start. */
struct pf_path_memo {
    unsigned depth;
    uint64_t missed, repeats; /* the last node that the table lacked, and how often in a row */
    uint64_t chance;          /* the state of its random numbers */
    struct {
        uint64_t frame;
        uint32_t node;
    } steps[PF_MAX_PATH];
};

/*
 * Stores the path of `callers`, innermost first, and sets `node` to its number. Where it is given
 * no room, returns false with the longest start of the path that it holds.
 */
bool pf_stacks_intern(struct pf_path_memo *memo, const uint64_t *callers, unsigned depth,
                      uint32_t *node);

/* In a forked child, whose table is empty. */
void pf_stacks_forget(void);
