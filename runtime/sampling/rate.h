/* How often a thread is sampled. The rate falls as the spool fills. Safe in a signal handler. */
#pragma once

#include "base/system.h"
#include "sampling/plan.h"
#include "spool/spool.h"

enum {
    /*
     * The samples section is spent in equal parts. After the first few, each part halves the rate,
     * so it lasts twice as long as the one before, and the last outlasts any job.
     */
    PF_SAMPLE_PARTS = 32,
    PF_FULL_RATE_PARTS = 8,
    /* Signals still come this often, so that a killed job has a sample of its last second. */
    PF_LONGEST_SIGNAL_NS = 250 * 1000 * 1000,
};

/* The CPU time that one stored sample stands for. */
static inline uint64_t pf_record_interval(void) {
    return pf_plan.interval_ns << pf_spool_process()->slowdown % PF_SAMPLE_PARTS;
}

/* The CPU time between two signals. */
static inline uint64_t pf_signal_interval(void) {
    return pf_max(pf_plan.interval_ns, pf_min(pf_record_interval(), PF_LONGEST_SIGNAL_NS));
}
