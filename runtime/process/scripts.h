/* This process's interpreters. Safe in a signal handler. */
#pragma once

#include "interpreters/interpreters.h"

extern PF_HIDDEN struct pf_interpreters pf_own_interpreters;

/* Whether it has any. That is looked into whenever binaries have come or gone, with `peek`. */
bool pf_scripts_are_possible(struct pf_peek *peek);

void pf_scripts_after_fork(void);

/* The calling thread's, which is at or just after its struct pthread. */
static inline uintptr_t pf_thread_pointer(void) {
    uintptr_t pointer;
#ifdef __x86_64__
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer;
}
