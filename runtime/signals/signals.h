/*
 * The runtime shares one signal with the program, and gives each thread an alternate stack. The
 * program still sees its own handlers, masks and stacks, and its handlers run where it put them.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* SIGURG is ignored by default, so a sample that arrives after exec cannot kill the new image. */
enum { PF_SAMPLE_SIGNAL = SIGURG };

static inline uint64_t pf_signal_bit(int number) {
    return UINT64_C(1) << (number - 1);
}

#define PF_SAMPLE_SIGNAL_BIT pf_signal_bit(PF_SAMPLE_SIGNAL)

/* The part of a set that the kernel uses. */
static inline uint64_t pf_signal_bits(const sigset_t *set) {
    return set->__val[0];
}

static inline void pf_signal_set_bits(sigset_t *set, uint64_t bits) {
    set->__val[0] = bits;
}

/* The handler of PF_SAMPLE_SIGNAL. */
void pf_handle_signal(int number, siginfo_t *info, void *context);

/* Around the runtime's own work outside the handler. These are the kernel's masks. */
uint64_t pf_signals_block(void);
void pf_signals_restore(uint64_t mask);

/* Whether the program believes that the calling thread blocks the signal. `real` may be NULL. */
bool pf_signal_is_masked(const sigset_t *real);

/* Changes that belief, for a call that waits under a mask of its own. Returns the one before. */
bool pf_signal_set_masked(bool masked);

/* For a new thread: the program's view is `masked` or what `mask` says. Returns the real mask. */
uint64_t pf_signal_adopt_mask(uint64_t mask, bool masked);

/* In the handler: keeps one of the program's own signals pending, since it has it blocked. */
void pf_signal_hold(siginfo_t *info, ucontext_t *context);
