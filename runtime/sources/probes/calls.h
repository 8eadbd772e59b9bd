/*
 * What the thunks call, with the program's stack pointer. A call is known by its depth in the
 * stack, so one that an exception or a longjmp leaves ends at the next probe that is not inside it.
 */
#pragma once

#include <stdint.h>

/* The compiler saves just the registers that it uses, where a thunk would have to save all. */
#ifdef __x86_64__
#define PF_SAVES_ALL __attribute__((no_caller_saved_registers))
#else
#define PF_SAVES_ALL
#endif

PF_SAVES_ALL void pf_probe_enter(uintptr_t sp, uint32_t probe);
PF_SAVES_ALL void pf_probe_exit(uintptr_t sp);
PF_SAVES_ALL void pf_probe_resume(uintptr_t sp);
PF_SAVES_ALL void pf_probe_iterate(uintptr_t sp, uint32_t probe);
PF_SAVES_ALL void pf_probe_cover(uintptr_t sp, uint32_t probe);

/* Ends the calls that pthread_exit or a cancellation left open, and gives up the tree. */
void pf_probes_end_thread(void);
