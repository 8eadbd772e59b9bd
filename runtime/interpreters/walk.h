/* What the readers of all languages share. Safe in a signal handler. */
#pragma once

#include "interpreters/codes.h"
#include "interpreters/exports.h"
#include "interpreters/python_code.h"
#include "unwind/unwind.h"

/* A thread whose stacks are taken. */
struct pf_script_thread {
    int tid;        /* 0 if it is the calling thread */
    bool is_main;   /* of its process, if that is known */
    bool has_moved; /* too long has passed since its native stack was copied */
    /* Its thread pointer, or another address in its struct pthread. 0 if it is unknown. */
    uintptr_t self;
    uintptr_t python_state;
    unsigned fruitless_searches;
    struct pf_peek_trail trail;
};

/*
 * A script's frames, innermost first. Each activation of an interpreter's loop keeps some object on
 * the native stack. The outermost frame that it runs has that object's address as its anchor.
 */
struct pf_script_stack {
    unsigned depth;
    bool is_cut; /* its outermost frames found no room */
    struct {
        uint64_t frame;   /* 0 for one that is not shown */
        uintptr_t anchor; /* 0 if it runs in the same native frame as its caller */
        unsigned holder;  /* the depth of that native frame */
    } frames[PF_MAX_DEPTH];
};

/* The working memory of one walk at a time. */
struct pf_script_walk {
    struct pf_jit jit; /* first, so that its address is the walk's */
    struct pf_script_thread *thread;
    struct pf_unwinder *unwinder;
    const struct pf_java *java;
    uint64_t salt;
    unsigned depth;
    uint64_t frames[PF_MAX_PATH]; /* the result, innermost first */
    struct pf_script_stack stacks[2];
    struct pf_peek peek;
    struct pf_code_cache cache;
    struct pf_python_batch python;
};

static inline uint32_t pf_module_of(uint64_t frame) {
    return (uint32_t)(frame >> PF_ADDRESS_BITS);
}

/* Returns false if it is full. */
static inline bool pf_script_push(struct pf_script_stack *stack, uint64_t frame) {
    stack->is_cut = stack->depth == PF_MAX_DEPTH;
    if (!stack->is_cut) {
        stack->frames[stack->depth].frame = frame;
        stack->frames[stack->depth++].anchor = 0;
    }
    return !stack->is_cut;
}

/* Anchors the frame that was pushed last, unless it has an anchor. */
static inline void pf_script_anchor(struct pf_script_stack *stack, uintptr_t anchor) {
    if (stack->depth && !stack->frames[stack->depth - 1].anchor)
        stack->frames[stack->depth - 1].anchor = anchor;
}
