/* A thread that makes timed calls: which one it is in, and how its time divides among them. */
#pragma once

#include "core/ticks.h"
#include "spool/format.h"

/* A wrapper's frame while its call is under way. */
struct pf_guard {
    const uintptr_t *frame;
    uintptr_t return_address;
};

struct pf_worker {
    struct pf_activity *record;
    uint64_t long_ticks, due_ticks;
    struct pf_guard mpi_guard, io_guard;
    /* These pass to the thread that next takes this worker, and so do the rows that they hold. */
    struct pf_mpi_thread *mpi;
    struct pf_openmp_thread *openmp;
    struct pf_heap_thread *heap;
    struct pf_marker_thread *markers;
    struct pf_tree *calls;

    struct {
        uint64_t wall_ns, cpu_ns, waiting_ns;
        uint64_t ticks[PF_STATES];
        uint64_t unsorted_ns[PF_STATES]; /* off a CPU, and not yet known to be waiting or blocked */
    } checked;
    struct pf_activity spare; /* for when the spool has no room */
    struct pf_worker *next;
    bool taken;
};

extern PF_THREAD_LOCAL struct pf_worker *pf_this_worker;

bool pf_workers_begin(void);
void pf_workers_after_fork(void);

struct pf_worker *pf_worker_take(void);

/* NULL if calls are not recorded. */
PF_INLINE struct pf_worker *pf_worker(void) {
    return pf_this_worker ? pf_this_worker : pf_worker_take();
}

/* Finds how much of the time since the last check the thread spent off a CPU, in each state. */
void pf_worker_check(struct pf_worker *worker, uint64_t now, uint64_t stretch);

/* Returns the ticks of the state that ends. */
PF_INLINE uint64_t pf_worker_switch(struct pf_worker *worker, enum pf_state state) {
    struct pf_activity *record = worker->record;
    uint64_t now = pf_ticks();
    uint64_t stretch = pf_ticks_between(record->edge_ticks, now);
    record->ticks[record->state % PF_STATES] += stretch;
    record->edge_ticks = now;
    if (PF_UNLIKELY(stretch > worker->long_ticks || now > worker->due_ticks))
        pf_worker_check(worker, now, stretch);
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
