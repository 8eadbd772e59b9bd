/* Which of the SPEC's events this machine has, and how they share its counters. Made once. */
#pragma once

#include "grammar/perf_events.h"
#include "grammar/spec.h"

/* What the SPEC's first event does besides being counted. It is then column 0. */
enum pf_lead {
    PF_LEAD_NOTHING, /* it is missing, is a sum, cannot be sampled, or is the pacing clock */
    PF_LEAD_CYCLES,  /* it follows time, so its overflows are the samples */
    /*
     * It does not follow time. Its overflows say where it happens, and a clock's samples say where
     * the seconds go: a function without cache misses still takes time.
     */
    PF_LEAD_OTHER,
};

enum { PF_UNUSED_COLUMN = PF_MAX_COUNTERS }; /* as a leader: the machine lacks its event */

struct pf_plan {
    bool is_deferred;
    uint64_t interval_ns;
    enum pf_lead lead;
    unsigned columns;
    struct perf_event_attr attrs[PF_MAX_COUNTERS];
    unsigned leader[PF_MAX_COUNTERS]; /* for each column, the first of its group */
    /* For each event of the SPEC: its first column, or -1 if unavailable, and how they add up. */
    int column_of[PF_MAX_EVENTS];
    struct pf_formula formulas[PF_MAX_EVENTS];
};

extern struct pf_plan pf_plan;

/*
 * A node's first perf_event_open takes up to 25 ms. So a plan may be `deferred`: every event gets a
 * column, and none is tried before pf_plan_complete.
 */
void pf_plan_make(const struct pf_spec *spec, bool deferred);

/* Writes the SPEC's events into the spool. */
void pf_plan_record(const struct pf_spec *spec);

/* False while another thread is at it. Safe in a signal handler. */
bool pf_plan_complete(void);

/*
 * Keeps a hardware counter from sending signals. It is still counted, and a clock takes the
 * samples. Returns false if that was so already.
 */
bool pf_plan_forbid_overflow(void);

/* Whether column 0 is to send signals. */
bool pf_plan_lead_signals(void);

/* What reading a group gives. */
struct pf_reading {
    uint64_t count, enabled_ns, running_ns, values[PF_MAX_COUNTERS];
};

bool pf_read_group(int fd, struct pf_reading *reading);
