/*
 * Call stacks from a signal's context. It takes no lock and allocates nothing, and it trusts
 * neither the stack nor the tables: a wrong one ends the walk, and never faults.
 */
#pragma once

#include "base/memory.h"
#include "spool/format.h"
#include "unwind/cfi.h"

/* One thread's working memory. */
struct pf_unwinder {
    /* Of a stack in this process, which is then read directly. All zero for any other. */
    struct pf_stack_bounds bounds;
    unsigned depth;
    uintptr_t last_pc, last_sp;    /* of the frame at which the walk ended */
    uint64_t frames[PF_MAX_DEPTH]; /* the result, innermost first */
    struct {
        const void *rule, *return_address;
    } visited[PF_MAX_DEPTH]; /* what the previous walk read for each frame */
    struct pf_window stack, tables;
    struct pf_cfi cfi;
};

/*
 * Each read of a walk depends on the one before, and by the next sample they are all cache misses.
 * Most are at the addresses that the previous walk read, so this prefetches those together.
 */
void pf_unwind_prefetch(const struct pf_unwinder *unwinder);

/* `context` has the registers to start from, and is in the caller's own memory. */
enum pf_stack_status pf_unwind(struct pf_unwinder *unwinder, struct pf_address_space *space,
                               const ucontext_t *context);
