/*
 * Samples of running threads, without a signal. The kernel copies a thread's registers and the top
 * of its stack into a ring, and the observer unwinds those at its next look.
 */
#pragma once

#include "observer.h"
#include "sampling/plan.h"

/* What a thread has open, besides one event for each counted column. */
enum { EVENT_CLOCK = PF_MAX_COUNTERS, EVENT_FAULTS, EVENT_SLOTS };

struct events {
    int fds[EVENT_SLOTS]; /* 0 for one that is not open */
    uint64_t ids[EVENT_SLOTS];
    struct perf_event_mmap_page *ring;
    size_t ring_bytes;
    bool has_grown; /* its first ring was too small for its rate */
    uint32_t stack_bytes;
    uint64_t period_ns, tuned_ns;
    uint64_t pending_ns; /* CPU time that the next sample stands for, besides its period */
    bool is_intermittent, is_armed; /* the clock is off, but for one sample at a time */
    uint64_t armed_ns, armed_cpu_ns;
    bool has_counters, has_hardware;
    bool wakes_observer; /* at each sample */
    /* For each column: as last read, and as of its group's last sample. */
    struct pf_count read[PF_MAX_COUNTERS];
    uint64_t sampled[PF_MAX_COUNTERS];
    /* The thread's totals when its behaviour was last judged. */
    uint64_t judged_ns, cpu_ns, user_ns, slices, faults;
    double busy;       /* the part of the time in which it ran, up to then */
    uint64_t burst_ns; /* how long it ran between two switches */
    uint64_t samples, deep_samples;
    /* Its samples since its totals were last read. */
    uint64_t unread_user_ns, unread_system_ns, last_ns;
};

/* events.c */
void events_begin(void);
/* After a thread's totals were read: opens or closes its events. */
void events_adjust(struct thread *thread);
/* Once the next look is planned: sets each thread's rate, so that its ring lasts until then. */
void events_tune(void);
/* After a sweep: sets the rate for all threads. */
void events_review(void);
void events_end(struct thread *thread);
/* Returns the number of samples. */
uint64_t events_drain(void);

/* Whether time in the kernel can be sampled. */
extern bool events_see_kernel;

/* ring.c */
/* Opens an event of the thread's. With a period it is sampled, into the ring that the clock has. */
bool ring_open_event(struct thread *thread, unsigned slot, struct perf_event_attr attr, int group);
bool ring_map(struct events *events, size_t wanted_bytes, size_t least_bytes);
void ring_close_event(struct events *events, unsigned slot);
void ring_unmap(struct events *events);
size_t ring_sample_bytes(const struct events *events);
size_t ring_total_bytes(void);
uint64_t ring_drain(struct thread *thread);

/* counters.c */
void counters_open(struct thread *thread);
void counters_read(struct thread *thread);
void counters_close(struct thread *thread);

/* wakeups.c */
void wakeups_add(struct thread *thread);
/* Moves to the CPU of a sample that has just been taken. */
void wakeups_join(uint64_t cpu, uint64_t time_ns);
/* Returns false when the step has ended. */
bool wakeups_pause(uint64_t pause_ns);
