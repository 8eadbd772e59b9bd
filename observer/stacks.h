/* Unwinds another process's stacks, with the runtime's unwinder. */
#pragma once

#include "observer.h"

/* As in a pf_sample. */
struct stack {
    uint64_t leaf;
    uint32_t caller;
    enum pf_stack_status status;
};

/*
 * `copy` has `length` bytes from the stack pointer on, as they were at `time_ns`. Returns whether
 * the stack went beyond it.
 */
bool stack_unwind_sample(struct thread *thread, const ucontext_t *context, const void *copy,
                         size_t length, uint64_t time_ns);

/* From the thread's `call`. */
void stack_unwind_sleeper(struct thread *thread);

/* Stores the stack that was unwound last. */
struct stack stack_store(void);
