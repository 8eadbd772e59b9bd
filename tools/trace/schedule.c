#include "trace/schedule.h"

#include <stdlib.h>

bool pf_schedule_create(struct pf_schedule *schedule, size_t count, struct pf_balance *balance) {
    *schedule = (struct pf_schedule){.lock = PTHREAD_MUTEX_INITIALIZER, .balance = balance};
    schedule->cores = aligned_alloc(_Alignof(struct pf_core), count * sizeof *schedule->cores);
    if (!schedule->cores)
        return false;
    for (; schedule->count < count; schedule->count++)
        schedule->cores[schedule->count] = (struct pf_core){.unparked = PTHREAD_COND_INITIALIZER};
    return true;
}

static void enqueue(struct pf_core *core, struct pf_task *task) {
    task->next = NULL;
    *(core->queued++ ? &core->tail->next : &core->head) = task;
    core->tail = task;
}

static struct pf_task *dequeue(struct pf_core *core) {
    if (!core->queued)
        return NULL;
    struct pf_task *task = core->head;
    core->head = task->next;
    core->queued--;
    return task;
}

void pf_schedule_add(struct pf_schedule *schedule, struct pf_task *task) {
    struct pf_core *core = &schedule->cores[schedule->added++ % schedule->count];
    schedule->unfinished++;
    if (core->handed)
        enqueue(core, task);
    else
        core->handed = task;
}

static struct pf_task *merge(struct pf_task *one, struct pf_task *two) {
    struct pf_task *root = NULL, **link = &root;
    while (one && two) {
        struct pf_task *first = two->wakes_at < one->wakes_at ? two : one;
        one = first == one ? two : one;
        two = first->other;
        first->other = first->next;
        *link = first;
        link = &first->next;
    }
    *link = one ? one : two;
    return root;
}

void pf_schedule_block(struct pf_core *core, struct pf_task *task, uint64_t duration) {
    task->next = task->other = NULL;
    task->wakes_at = core->clock + duration;
    core->blocked = merge(core->blocked, task);
    core->blocks++;
}

static void wake(struct pf_core *core) {
    while (core->blocked && core->blocked->wakes_at <= core->clock) {
        struct pf_task *task = core->blocked;
        core->blocked = merge(task->next, task->other);
        enqueue(core, task);
    }
}

/* The other core also runs one, so this moves a thread only where it evens the loads. */
static void steal(struct pf_schedule *schedule, struct pf_core *core, size_t load) {
    struct pf_core *longest = core;
    for (size_t i = 0; i < schedule->count; i++)
        if (schedule->cores[i].queued > longest->queued)
            longest = &schedule->cores[i];
    if (longest->queued > load)
        enqueue(core, dequeue(longest));
}

static size_t number_of(const struct pf_schedule *schedule, const struct pf_core *core) {
    return (size_t)(core - schedule->cores);
}

/* The other core counts as running from here on, however long the host takes to wake it. */
static void hand_out(struct pf_schedule *schedule, struct pf_core *core) {
    while (schedule->parked && core->queued) {
        struct pf_core *other = schedule->parked;
        schedule->parked = other->next_parked;
        other->handed = dequeue(core);
        other->clock = pf_balance_join(schedule->balance, number_of(schedule, other));
        pthread_cond_signal(&other->unparked);
    }
}

static void park(struct pf_schedule *schedule, struct pf_core *core) {
    pf_balance_leave(schedule->balance, number_of(schedule, core), core->clock);
    core->next_parked = schedule->parked;
    schedule->parked = core;
    while (!core->handed && schedule->unfinished && !schedule->is_stopped)
        pthread_cond_wait(&core->unparked, &schedule->lock);
}

static struct pf_task *take_handed(struct pf_core *core) {
    struct pf_task *task = core->handed;
    core->handed = NULL;
    return task;
}

static void count_switch(struct pf_core *core, struct pf_task *from, struct pf_task *to) {
    core->preemptions += from && to != from;
    core->switches += core->last_task && core->last_task != to;
    core->migrations += to->last_core && to->last_core != core;
    core->last_task = to;
    to->last_core = core;
}

struct pf_task *pf_schedule_pick(struct pf_schedule *schedule, struct pf_core *core,
                                 struct pf_task *current, bool is_spent) {
    pthread_mutex_lock(&schedule->lock);
    wake(core);
    struct pf_task *next = current && !is_spent ? current : take_handed(core);
    if (!next) {
        steal(schedule, core, core->queued + (current != NULL));
        if (current)
            enqueue(core, current);
        next = dequeue(core);
    }
    hand_out(schedule, core);
    if (!next && !core->blocked) {
        park(schedule, core);
        next = take_handed(core);
    }
    pthread_mutex_unlock(&schedule->lock);
    if (next)
        count_switch(core, current, next);
    return next;
}

static void unpark_all(struct pf_schedule *schedule) {
    for (struct pf_core *core = schedule->parked; core; core = core->next_parked)
        pthread_cond_signal(&core->unparked);
    schedule->parked = NULL;
}

void pf_schedule_finish(struct pf_schedule *schedule) {
    pthread_mutex_lock(&schedule->lock);
    if (--schedule->unfinished == 0)
        unpark_all(schedule);
    pthread_mutex_unlock(&schedule->lock);
}

void pf_schedule_stop(struct pf_schedule *schedule) {
    pthread_mutex_lock(&schedule->lock);
    schedule->is_stopped = true;
    unpark_all(schedule);
    pthread_mutex_unlock(&schedule->lock);
}

void pf_schedule_free(struct pf_schedule *schedule) {
    for (size_t i = 0; i < schedule->count; i++)
        pthread_cond_destroy(&schedule->cores[i].unparked);
    free(schedule->cores);
}
