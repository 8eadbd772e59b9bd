/* Takes one thread's samples. Safe in a signal handler. */
#pragma once

#include "process/usage.h"
#include "sampling/capture.h"
#include "sampling/kernel_time.h"
#include "sampling/pacer.h"

struct pf_sampler {
    bool busy; /* held by its own thread in the handler, and by the thread that ends the process */
    bool running;
    bool is_young;  /* in an automatic run: too young yet to be worth perf events */
    bool has_hooks; /* a source wants to hear of each sample */
    uint32_t number;
    struct pf_thread_usage usage;
    struct pf_pacer pacer;
    struct pf_kernel_timer kernel_timer;
    uint64_t ticks, handler_ns;
    uint64_t housekeeping_tick, housekeeping_ns; /* it is due at whichever comes first */
    uint64_t pending[PF_MAX_COUNTERS];           /* counts that no sample carries yet */
    struct pf_sample *open[2]; /* still growing: one for time, one for the first event */
    uint64_t open_ns[2];
    bool is_inherited[2]; /* from an earlier thread */
    const struct pf_sample *newest;
    enum pf_sample_trigger trigger; /* the one that has sampled the most user time */
    uint64_t trigger_ns[PF_TRIGGER_EVENT + 1];
    /* A place for each source's own state. It passes to the thread that next takes this sampler. */
#define SWITCH(name, word)
#define SOURCE(name, ...) struct pf_##name##_sampler *name;
#include "sources.def"
    struct pf_capture capture;
};

/* The sampled thread calls these four, with its signals blocked. */
void pf_sampler_start(struct pf_sampler *sampler);
void pf_sampler_signal(struct pf_sampler *sampler, const siginfo_t *info,
                       const ucontext_t *context);
void pf_sampler_pause(struct pf_sampler *sampler, bool paused);
/* Stops its signals, using as little stack as it can. */
void pf_sampler_silence(struct pf_sampler *sampler);

/* Records the thread's last figures and stops. Any thread may call it. */
void pf_sampler_finish(struct pf_sampler *sampler);

/* In a forked child, for each of the parent's samplers. */
void pf_sampler_abandon(struct pf_sampler *sampler);
