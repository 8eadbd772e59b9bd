/* Gives every thread a sampler and a stack to take samples on, from its start to its end. */
#pragma once

#include "sampling/sampler.h"

/* NULL in a thread that the runtime did not see start, or that has ended. */
struct pf_sampler *pf_this_sampler(void);

/* For the thread that starts the runtime. */
void pf_threads_begin(void);

/* At the process's exit. */
void pf_threads_finish(void);

/* In a forked child, with signals blocked. `resume` starts sampling its one thread. */
void pf_threads_after_fork(bool resume);
