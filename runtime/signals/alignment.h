/*
 * x86-64's alignment check, under which a misaligned access raises SIGBUS. A program may turn it
 * on, as HotSpot does for a moment to identify the CPU, and the kernel leaves it on in a handler.
 * Compiled code is full of misaligned accesses, so each of our handlers first turns it off.
 * Returning from the signal restores it. Runs in a signal handler.
 */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__

enum { PF_ALIGNMENT_CHECK = 1 << 18 };

/* Returns whether it was on. */
static inline bool pf_alignment_check_suspend(void) {
    const unsigned long flags = __builtin_ia32_readeflags_u64();
    if (flags & PF_ALIGNMENT_CHECK)
        __builtin_ia32_writeeflags_u64(flags ^ PF_ALIGNMENT_CHECK);
    __asm__ volatile("" ::: "memory");
    return flags & PF_ALIGNMENT_CHECK;
}

/* Just before one of the program's handlers, which is to find it as the kernel had left it. */
static inline void pf_alignment_check_resume(bool was_on) {
    __asm__ volatile("" ::: "memory");
    if (was_on)
        __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | PF_ALIGNMENT_CHECK);
}

#else

static inline bool pf_alignment_check_suspend(void) {
    return false;
}

static inline void pf_alignment_check_resume(bool was_on) {
    (void)was_on;
}

#endif
