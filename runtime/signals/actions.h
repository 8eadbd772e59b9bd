/*
 * The program's signal handlers. The kernel is given a stand-in for each, for two reasons: a
 * handler with SA_ONSTACK must be moved off the runtime's alternate stack, and a call that one of
 * the program's handlers has interrupted must not be restarted.
 */
#pragma once

#include "signals/altstack.h"

/* Takes over the sample signal, and stands in for the handlers that were set before. */
bool pf_actions_install(void);

/* Gives the kernel the program's own actions. Samples that are pending are dropped. */
void pf_actions_uninstall(void);

/* What the program has set for the sample signal. Safe in a signal handler. */
bool pf_sample_action_is_handler(void);
bool pf_sample_action_is_go(void);

/* In a handler of the runtime's, with all signals blocked. It may not return. */
void pf_run_program_handler(struct pf_delivery delivery, bool checks_alignment);

/* Has `signal` return `function` for a negative `number`, which libc would refuse. */
void pf_actions_offer(int number, void (*function)(void));
