/*
 * The sampled threads. Each has a sampler, and a stack to take samples on. Safe in a signal
 * handler.
 */
#pragma once

#include "sampling/sampler.h"

/* Address space only. A handler that was set past libc, as Go's and ASan's are, runs there too. */
enum { PF_ALTSTACK_BYTES = 256 * 1024 };

/* It sits above its signal stack. It is reused and never unmapped, so no lock is needed. */
struct pf_thread {
    struct pf_thread *next;
    bool taken;
    bool masked; /* as the thread that created it was */
    int tid;     /* 0 until it has begun */
    void *(*routine)(void *);
    void *argument;
    struct pf_sampler sampler;
};

/* NULL in a thread that the runtime did not see start, or that has ended. */
extern PF_THREAD_LOCAL struct pf_thread *pf_this_thread;

static inline struct pf_sampler *pf_this_sampler(void) {
    return pf_this_thread ? &pf_this_thread->sampler : NULL;
}

/* For a thread that is about to begin. Clearing `taken` gives it back. NULL without memory. */
struct pf_thread *pf_thread_take(void);

/* At the process's exit. */
void pf_threads_finish(void);

/* Whether the process has started a thread. */
bool pf_threads_are_several(void);
void pf_threads_note_several(void);

/* Stops sampling by a hardware counter's overflow, whose signal can come inside a system call. */
void pf_threads_forbid_overflow(void);

/* Waits, for half a second at most, until no other thread is in the handler or is starting. */
void pf_threads_await_quiet(void);

/* The first part of `span` that is a thread's signal stack and sampler, as pf_span_overlap does. */
struct pf_span pf_threads_memory_in(struct pf_span span);

/* In a forked child, with signals blocked. `resume` starts sampling its one thread. */
void pf_threads_after_fork(bool resume);

/* Before the program makes an io_uring: stops placing its time in the kernel. */
void pf_threads_meet_io_uring(void);
