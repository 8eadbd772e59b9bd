/*
 * Call stacks from a signal's context. It takes no lock and allocates nothing, and it trusts
 * neither the stack nor the tables: a wrong one ends the walk, and never faults.
 */
#pragma once

#include "spool/format.h"
#include "unwind/cfi.h"

/* One thread's working memory. */
struct pf_unwinder {
    struct pf_stack_bounds bounds;
    unsigned depth;
    uint64_t frames[PF_MAX_DEPTH]; /* the result, innermost first */
    struct {
        const void *rule, *return_address;
    } visited[PF_MAX_DEPTH]; /* what the previous walk read for each frame */
    struct pf_window stack, tables;
    struct pf_cfi cfi;
};

/*
 * Each read of a walk waits for the one before, and the program has pushed them all out of the
 * cache. Most are the previous walk's, so those can be fetched together, and early.
 */
void pf_unwind_prefetch(const struct pf_unwinder *unwinder);

enum pf_stack_status pf_unwind(struct pf_unwinder *unwinder, const ucontext_t *context);
