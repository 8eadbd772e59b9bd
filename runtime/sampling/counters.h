/* One thread's counted events. Safe in a signal handler. */
#pragma once

#include "sampling/descriptor.h"
#include "sampling/plan.h"
#include "spool/format.h"

struct pf_counters {
    struct pf_descriptor events[PF_MAX_COUNTERS];
    struct pf_count last[PF_MAX_COUNTERS];
    struct pf_count *totals; /* in the spool */
};

/* Opens all the plan's columns, or none. With a `period`, column 0 signals when it overflows. */
bool pf_counters_open(struct pf_counters *counters, uint64_t period);

/* Reads the groups led by columns `first` to `end` - 1, and adds what is new to `deltas`. */
void pf_counters_read(struct pf_counters *counters, unsigned first, unsigned end, uint64_t *deltas);

/* False once the program has closed one. */
bool pf_counters_are_ours(const struct pf_counters *counters);

void pf_counters_close(struct pf_counters *counters);
