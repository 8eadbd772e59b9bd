/*
 * With `mem`: one thread's sampled memory accesses. They wait in the kernel's ring, which is
 * emptied at the thread's next sample, so they cost no signal. Safe in a signal handler.
 */
#pragma once

#include "sampling/descriptor.h"

struct pf_sampler;

struct pf_heap_sampler {
    struct pf_descriptor event, leader;
    struct perf_event_mmap_page *page;
    size_t bytes; /* of the ring, after that page */
    uint64_t period;
};

/* At the runtime's start: finds what this machine can sample. */
void pf_accesses_configure(void);

/* The caller of these three holds the sampler. */
void pf_accesses_start(struct pf_sampler *sampler);
void pf_accesses_drain(struct pf_sampler *sampler);
void pf_accesses_stop(struct pf_sampler *sampler, bool is_forked);

/* Before a block is freed, while its accesses can still be put down to it. */
void pf_accesses_drain_own(void);
