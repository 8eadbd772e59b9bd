/* Takes one thread's samples. Safe in a signal handler. */
#pragma once

#include "access/access.h"
#include "core/usage.h"
#include "sampling/pacer.h"
#include "spool/stacks.h"
#include "unwind/unwind.h"

struct pf_sampler {
    bool busy; /* held by its own thread in the handler, and by the thread that ends the process */
    bool running;
    bool is_young; /* in an automatic run: too young yet to be worth perf events */
    uint32_t number;
    struct pf_thread_usage usage;
    struct pf_pacer pacer;
    uint64_t ticks, next_review, review_due_ns, handler_ns;
    uint64_t pending[PF_MAX_EVENTS]; /* counts that no sample carries yet */
    struct pf_sample *open[2];       /* still growing: one for time, one for the first event */
    uint64_t open_ns[2];
    const struct pf_sample *newest;
    enum pf_source source; /* the one that has sampled the most user time */
    uint64_t source_ns[PF_SOURCE_EVENT + 1];
    struct pf_accesses accesses;
    struct pf_path_memo memo;
    struct pf_unwinder unwinder;
};

/* The sampled thread calls these four, with its signals blocked. */
void pf_sampler_start(struct pf_sampler *sampler);
void pf_sampler_signal(struct pf_sampler *sampler, const siginfo_t *info,
                       const ucontext_t *context);
void pf_sampler_pause(struct pf_sampler *sampler, bool paused);
/* Stops its signals, using as little stack as it can. */
void pf_sampler_silence(struct pf_sampler *sampler);

/* Walks the stack and stores its path. Only for the sampled thread, while it holds `busy`. */
enum pf_stack_status pf_sampler_stack(struct pf_sampler *sampler, const ucontext_t *context,
                                      uint64_t *leaf, uint32_t *caller);

/* Records the thread's last figures and stops. Any thread may call it. */
void pf_sampler_finish(struct pf_sampler *sampler);

/* In a forked child, for each of the parent's samplers. */
void pf_sampler_abandon(struct pf_sampler *sampler);
