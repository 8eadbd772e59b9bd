/* Gives every thread a sampler and a stack to take samples on, from its start to its end. */
#pragma once

#include "sampling/sampler.h"

/* NULL in a thread that the runtime did not see start, or that has ended. */
struct pf_sampler *pf_this_sampler(void);

/* For the thread that starts the runtime. */
void pf_threads_begin(void);

/* At the process's exit. */
void pf_threads_finish(void);

/* Whether the process has started a thread. */
bool pf_threads_are_several(void);

/* Stops sampling by a hardware counter's overflow, whose signal can come inside a system call. */
void pf_threads_forbid_overflow(void);

/* Waits, for half a second at most, until no other thread is in the handler or is starting. */
void pf_threads_await_quiet(void);

/* The first part of `span` that is a thread's signal stack and sampler, as pf_span_overlap does. */
struct pf_span pf_threads_memory_in(struct pf_span span);

/* In a forked child, with signals blocked. `resume` starts sampling its one thread. */
void pf_threads_after_fork(bool resume);
