/*
 * Work that is too slow for every sample: reading /proc, adjusting the period, opening deferred
 * events, and giving a brief process its spool file. The signal handler does it now and then, since
 * a helper thread would be visible to the program.
 */
#pragma once

#include "sampling/sampler.h"

/* The caller holds the sampler, in both. */
void pf_sampler_housekeeping(struct pf_sampler *sampler, uint64_t now);
void pf_sampler_start_pacer(struct pf_sampler *sampler);
