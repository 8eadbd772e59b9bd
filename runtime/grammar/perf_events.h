/* From an event's name to the perf events of the calling thread. */
#pragma once

#include "grammar/events.h"

#include <linux/perf_event.h>

enum { PF_MAX_TERMS = 5, PF_MAX_COUNTERS = 16, PF_ENCODING_MAX = 128 };

/* An event is a weighted sum of terms. Each term has a counter on each of some PMUs. */
struct pf_formula {
    unsigned terms, pmus;
    int8_t weights[PF_MAX_TERMS];
    char text[PF_ENCODING_MAX]; /* such as "skx: r01c7 + 2*r04c7" */
};

/*
 * Fills `attrs` with the counters of `event`, term by term. Returns their number, which is 0 if
 * this CPU has no encoding for it. Not for signal handlers.
 */
unsigned pf_perf_encode(const struct pf_event *event, struct pf_formula *formula,
                        struct perf_event_attr attrs[PF_MAX_COUNTERS]);

/* A number that is the same for the counters that can be in one group. */
uint32_t pf_perf_pmu(const struct perf_event_attr *attr);

/* Returns a descriptor, or -1 with errno. `group` is a leader's descriptor, or -1. */
int pf_perf_open(const struct perf_event_attr *attr, int group);
