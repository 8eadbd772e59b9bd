/*
 * Call stacks from a signal's context. It takes no lock and allocates nothing, and it trusts
 * neither the stack nor the tables: a wrong one ends the walk, and never faults. Safe in a
 * signal handler.
 */
#pragma once

#include "base/memory.h"
#include "base/system.h"
#include "spool/format.h"
#include "unwind/cfi.h"

struct pf_jit_frame {
    uintptr_t pc, sp, fp, link;
    bool is_interrupted; /* only then is `link` known */
};

/* Generated code whose frames only its compiler's own tables describe. */
struct pf_jit {
    struct pf_span code;
    /* Pushes the functions at `frame`, if any, and replaces it with its caller. */
    bool (*step)(struct pf_jit *jit, struct pf_jit_frame *frame);
};

/* One thread's working memory. */
struct pf_unwinder {
    /* Of a stack in this process, which is then read directly. All zero for any other. */
    struct pf_stack_bounds bounds;
    struct pf_jit *jit; /* or NULL */
    unsigned depth;
    bool is_at_root;
    uintptr_t last_pc, last_sp;    /* of the frame at which the walk ended */
    uint64_t frames[PF_MAX_DEPTH]; /* the result, innermost first */
    struct {
        const void *rule, *return_address; /* what the previous walk read for this frame */
        uintptr_t sp;
    } visited[PF_MAX_DEPTH];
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

/* These two are for a pf_jit. The first reads a word of the stack that is being walked. */
bool pf_unwind_load(struct pf_unwinder *unwinder, uintptr_t address, uintptr_t *value);

static inline void pf_unwind_push(struct pf_unwinder *unwinder, uint64_t frame) {
    if (unwinder->depth < PF_MAX_DEPTH)
        unwinder->frames[unwinder->depth++] = frame;
}
