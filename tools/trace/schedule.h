/*
 * Which thread a simulated core runs. Each core has a clock, a queue, and the threads that blocked
 * on it, which wake by that clock. A core with none of its own takes from the longest queue.
 */
#pragma once

#include "trace/balance.h"

struct pf_task {
    /* In a queue, `next` alone. Among the blocked, which are a skew heap, both. */
    struct pf_task *next, *other;
    uint64_t wakes_at;
    struct pf_core *last_core;
};

struct pf_core {
    /* Only its own worker touches these, and whoever hands it a thread while it is parked. */
    _Alignas(128) uint64_t clock;
    struct pf_task *blocked, *last_task;
    uint64_t switches, preemptions, blocks, migrations;

    struct pf_task *head, *tail, *handed;
    size_t queued;
    struct pf_core *next_parked;
    pthread_cond_t unparked;
};

struct pf_schedule {
    pthread_mutex_t lock;
    struct pf_balance *balance;
    struct pf_core *cores, *parked;
    size_t count, added, unfinished;
    bool is_stopped;
};

bool pf_schedule_create(struct pf_schedule *schedule, size_t count, struct pf_balance *balance);
/* Before any core runs. Threads are dealt to the cores in turn. */
void pf_schedule_add(struct pf_schedule *schedule, struct pf_task *task);
/*
 * Wakes those that are due, and returns the thread to run: `current`, unless there is none or its
 * quantum is spent. NULL if the core must idle until `blocked` wakes, or without one, if all is
 * over. A core with no thread at all sleeps in here.
 */
struct pf_task *pf_schedule_pick(struct pf_schedule *schedule, struct pf_core *core,
                                 struct pf_task *current, bool is_spent);
void pf_schedule_block(struct pf_core *core, struct pf_task *task, uint64_t duration);
void pf_schedule_finish(struct pf_schedule *schedule);
void pf_schedule_stop(struct pf_schedule *schedule);
void pf_schedule_free(struct pf_schedule *schedule);
