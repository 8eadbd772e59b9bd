/*
 * The runtime shares one signal with the program, which still sees its own handler and its own
 * mask.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* SIGURG is ignored by default, so a sample that arrives after exec cannot kill the new image. */
enum { PF_SAMPLE_SIGNAL = SIGURG };

#define PF_SAMPLE_SIGNAL_BIT (UINT64_C(1) << (PF_SAMPLE_SIGNAL - 1))

/* The part of a set that the kernel uses. */
static inline uint64_t pf_signal_bits(const sigset_t *set) {
    return set->__val[0];
}

bool pf_signals_install(void);

/* Around the runtime's own work outside the handler. These are the kernel's masks. */
uint64_t pf_signals_block(void);
void pf_signals_restore(uint64_t mask);

/* Whether the program believes that the calling thread blocks the signal. `real` may be NULL. */
bool pf_signal_is_masked(const sigset_t *real);

/* For a new thread: the program's view is `masked` or what `mask` says. Returns the real mask. */
uint64_t pf_signal_adopt_mask(uint64_t mask, bool masked);

/* In the handler: keeps one of the program's own signals pending, since it has it blocked. */
void pf_signal_hold(siginfo_t *info, ucontext_t *context);
