/*
 * What interrupts a thread, how often, and how much user CPU time each interruption stands for.
 * Only that thread calls these, with its signals blocked. Safe in a signal handler.
 */
#pragma once

#include "process/usage.h"
#include "sampling/counters.h"

#include <signal.h>

/* The best first. A thread moves down the list when a trigger is missing or stays silent. */
enum pf_pace { PF_PACE_CYCLES, PF_PACE_TASK_CLOCK, PF_PACE_TIMER, PF_PACE_STOPPED };

struct pf_pacer {
    enum pf_pace pace;
    struct pf_counters counters;
    struct pf_descriptor clock;
    int timer; /* the kernel's id plus one. It paces, or it watches that the pace goes on */
    uint64_t timer_ns;
    uint64_t timed_until_ns; /* the user time that the timer's samples stand for so far */
    uint64_t interval_ns;    /* between signals */
    uint64_t period;         /* of column 0, in events; 0 if it does not signal */
    bool is_first;           /* the first period is a random part of the usual one */
    unsigned silences;
    bool heard;
    bool resting; /* on the timer for now, with the clock open and disabled */
    /* At the previous review: */
    uint64_t events, user_ns, cpu_ns;
    uint64_t switches, switches_cpu_ns;
    double recent_user_ns, recent_cycles, ns_per_cycle;
};

void pf_pacer_start(struct pf_pacer *pacer, enum pf_pace best, uint64_t interval_ns);
/* On the timer alone, with no perf event. */
void pf_pacer_start_bare(struct pf_pacer *pacer, uint64_t interval_ns);
void pf_pacer_stop(struct pf_pacer *pacer);

/* In a forked child, where the descriptors are the parent's and the timer is gone. */
void pf_pacer_abandon(struct pf_pacer *pacer);

/* From any thread, once the plan forbids it. The pacer's own thread then moves to a clock. */
void pf_pacer_mute_overflow(const struct pf_pacer *pacer);

enum pf_tick { PF_TICK_NOTHING, PF_TICK_TIME, PF_TICK_EVENT };

/* Tells what a signal of ours means. For PF_TICK_TIME, sets the time that it stands for. */
enum pf_tick pf_pacer_tick(struct pf_pacer *pacer, const siginfo_t *info, uint64_t *weight_ns);

/* Adjusts to how the thread now runs: the rate of its events, and of its context switches. */
void pf_pacer_review(struct pf_pacer *pacer, uint64_t interval_ns,
                     const struct pf_thread_usage *usage);

enum pf_sample_trigger pf_pacer_trigger(const struct pf_pacer *pacer);

/* A timer whose signals count as a pacer's. Returns the kernel's id plus one, or 0. */
int pf_pacer_create_timer(clockid_t clock);

/* Whether a signal came from some thread's pacer. */
bool pf_pacer_sent(const siginfo_t *info);
