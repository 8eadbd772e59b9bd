/* A thread that makes timed calls: which one it is in, and how its time divides among them. */
#pragma once

#include "process/ticks.h"
#include "spool/format.h"

/* A wrapper's frame while its call is under way. */
struct pf_guard {
    const uintptr_t *frame;
    uintptr_t return_address;
};

struct pf_timed_thread {
    struct pf_activity *record;
    uint64_t long_ticks, due_ticks;
    struct pf_guard mpi_guard, io_guard;
    /* A place for each source's own state. It passes to the thread that next takes this struct. */
#define SWITCH(name, word)
#define SOURCE(name, ...) struct pf_##name##_thread *name;
#include "sources.def"

    struct {
        uint64_t wall_ns, cpu_ns, waiting_ns, wary_until_ns;
        uint64_t ticks[PF_STATES];
        uint64_t unsorted_ns[PF_STATES]; /* off a CPU, and not yet known to be waiting or blocked */
    } checked;
    struct pf_activity spare; /* for when the spool has no room */
    struct pf_timed_thread *next;
    bool taken;
};

extern PF_THREAD_LOCAL struct pf_timed_thread *pf_own_timed_thread;

bool pf_timing_begin(void);
void pf_timing_after_fork(void);

struct pf_timed_thread *pf_timed_thread_take(void);

/* NULL if calls are not recorded. */
PF_INLINE struct pf_timed_thread *pf_timed_thread(void) {
    return PF_LIKELY(pf_own_timed_thread) ? pf_own_timed_thread : pf_timed_thread_take();
}

/* Finds how much of the time since the last check the thread spent off a CPU, in each state. */
void pf_timing_check(struct pf_timed_thread *timed, uint64_t now, uint64_t stretch);

/* Returns the ticks of the state that ends. */
PF_INLINE uint64_t pf_timing_switch(struct pf_timed_thread *timed, enum pf_state state) {
    struct pf_activity *record = timed->record;
    uint64_t now = pf_ticks();
    uint64_t stretch = pf_ticks_between(record->edge_ticks, now);
    record->ticks[PF_LIKELY(record->state < PF_STATES) ? record->state : 0] += stretch;
    record->edge_ticks = now;
    if (PF_UNLIKELY(stretch > timed->long_ticks || now > timed->due_ticks))
        pf_timing_check(timed, now, stretch);
    record->state = state;
    return stretch;
}

bool pf_guard_is_above(const struct pf_guard *guard, const uintptr_t *frame);

/*
 * Whether the wrapper with this frame runs inside the guarded call. A flag would not do: a call
 * that an exception or a longjmp leaves would keep it set for good.
 */
PF_INLINE bool pf_guard_holds(const struct pf_guard *guard, const uintptr_t *frame) {
    return PF_UNLIKELY(guard->frame) && pf_guard_is_above(guard, frame);
}

PF_INLINE void pf_guard_set(struct pf_guard *guard, const uintptr_t *frame) {
    *guard = (struct pf_guard){frame, frame[1]};
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}
