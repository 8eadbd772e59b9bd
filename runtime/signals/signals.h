/*
 * The runtime shares one signal with the program, and gives each thread an alternate stack. The
 * program still sees its own handlers, masks and stacks, and its handlers run where it put them.
 */
#pragma once

#include "base/signal_mask.h"

#include <stdbool.h>

/* The handler of PF_SAMPLE_SIGNAL. */
void pf_handle_signal(int number, siginfo_t *info, void *context);

/* Whether the program believes that the calling thread blocks the signal. `real` may be NULL. */
bool pf_signal_is_masked(const sigset_t *real);

/* Changes that belief, for a call that waits under a mask of its own. Returns the one before. */
bool pf_signal_set_masked(bool masked);

/* For a new thread: the program's view is `masked` or what `mask` says. Returns the real mask. */
uint64_t pf_signal_adopt_mask(uint64_t mask, bool masked);

/* In the handler: keeps one of the program's own signals pending, since it has it blocked. */
void pf_signal_hold(siginfo_t *info, ucontext_t *context);
