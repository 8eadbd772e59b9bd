/*
 * The way of every MPI call: whose it is, whether it is the program's own, and its time.
 *
 * All that the frequent calls run is inline, and hands no `struct pf_call` to a function that is
 * not. So each gets a copy in which its entry is a constant, which halves what it costs.
 */
#pragma once

#include "calls/forwarding.h"
#include "sources/mpi/completion.h"
#include "sources/mpi/point.h"
#include "unwind/machine.h"

enum { PF_COMM_RANK = 2 * PF_MPI_CALLS, PF_NO_LIBRARY = 16 /* an error in any ABI */ };

extern PF_HIDDEN struct pf_family pf_mpi_family;
extern PF_HIDDEN void *pf_mpi_linked[PF_COMM_RANK + 1];
extern PF_HIDDEN uint32_t pf_mpi_names[PF_MPI_CALLS]; /* in the spool */

/* What MPI, a callback or another tool calls from inside a call is a part of that call. */
int pf_mpi_pass_on(const struct pf_mpi_entry *entry, void *function, const pf_word *arguments);

bool pf_mpi_prepare(struct pf_timed_thread *timed, unsigned plain);
int pf_mpi_handle_rare(struct pf_call *call, uintptr_t caller);

PF_INLINE void *pf_mpi_function(unsigned number, uintptr_t caller) {
    void *function = __atomic_load_n(&pf_mpi_linked[number], __ATOMIC_RELAXED);
    return PF_UNLIKELY(!function) ? pf_route_find(&pf_mpi_family, number, caller) : function;
}

PF_INLINE bool pf_mpi_is_known(uintptr_t caller) {
    return PF_LIKELY(pf_mpi_recording.calls) && PF_LIKELY(PF_LOAD(pf_mpi.is_ready)) &&
           (PF_LIKELY(pf_mpi.is_linked) ||
            pf_mpi_function(PF_COMM_RANK, caller) == (void *)pf_mpi.ask.comm_rank);
}

PF_INLINE int pf_mpi_handle(struct pf_call *call, uintptr_t caller) {
    switch (call->is_examined ? call->entry->handler : PF_HANDLE_PLAIN) {
    case PF_HANDLE_POINT:
        return pf_handle_point(call);
    case PF_HANDLE_COMPLETE:
        return pf_handle_complete(call);
    case PF_HANDLE_PROBE:
        return pf_handle_probe(call);
    default:
        break;
    }
    struct pf_call copy = *call;
    return pf_mpi_handle_rare(&copy, caller);
}

/* Whether it is the next of a tight run of polls, whose first ones have passed every check. */
PF_INLINE bool pf_mpi_is_repeated(const struct pf_timed_thread *timed,
                                  const struct pf_mpi_entry *entry, uintptr_t caller) {
    return entry->flag && timed && timed->mpi && !timed->mpi_guard.frame &&
           pf_polls_skip_clock(&timed->mpi->polls, entry) && pf_mpi_is_known(caller);
}

PF_INLINE int pf_mpi_repeat(struct pf_call call, const uintptr_t *frame, uintptr_t caller) {
    call.is_examined = call.is_untimed = true;
    pf_guard_set(&call.timed->mpi_guard, frame);
    call.timed->record->state = PF_STATE_MPI;
    const int result = pf_mpi_handle(&call, caller);
    call.timed->mpi_guard.frame = NULL;
    return result;
}

/*
 * `number` is twice the call's, and one more for its PMPI_ name. `arguments` starts with the
 * address of the wrapper's frame.
 */
PF_INLINE int pf_mpi_dispatch(unsigned number, pf_word *arguments) {
    const uintptr_t *frame = (const uintptr_t *)arguments[0];
    const uintptr_t caller = pf_code_address(frame[1]);
    const struct pf_mpi_entry *entry = &pf_mpi_entries[number / 2];
    const unsigned plain = number / 2 - entry->is_wide;
    void *function = pf_mpi_function(number, caller);
    if (PF_UNLIKELY(!function))
        return PF_NO_LIBRARY;
    struct pf_timed_thread *timed = pf_own_timed_thread;
    if (PF_LIKELY(pf_mpi_is_repeated(timed, entry, caller)))
        return pf_mpi_repeat((struct pf_call){entry, arguments, function, timed, timed->mpi,
                                              .name = pf_mpi_names[plain]},
                             frame, caller);
    timed = PF_LIKELY(pf_mpi_recording.calls) ? pf_timed_thread() : NULL;
    if (!timed || entry->handler == PF_HANDLE_FREE_TYPE ||
        pf_guard_holds(&timed->mpi_guard, frame) ||
        (PF_UNLIKELY(!timed->mpi || !pf_mpi_names[plain]) && !pf_mpi_prepare(timed, plain)))
        return pf_mpi_pass_on(entry, function, arguments);

    pf_guard_set(&timed->mpi_guard, frame);
    struct pf_call call = {entry,
                           arguments,
                           function,
                           timed,
                           timed->mpi,
                           pf_mpi_names[plain],
                           .is_examined = pf_mpi_is_known(caller)};
    struct pf_activity *activity = timed->record;
    struct pf_polls *polls = &call.thread->polls;
    if (PF_UNLIKELY(polls->allowed))
        pf_polls_settle(polls, timed);
    activity->call = call.name;
    activity->site = caller;
    activity->is_file = entry->is_file;
    pf_call_show(&call, PF_MPI_NONE, PF_MPI_NONE);
    call.gap = pf_timing_switch(timed, PF_STATE_MPI);
    if (PF_UNLIKELY(pf_mpi_recording.waits)) {
        call.entered_ns = activity->edge_ticks;
        call.waited_from_ns = pf_polls_began(polls, activity, entry->flag, call.gap);
    }
    activity->fruitless &= entry->flag != 0;
    int result = pf_mpi_handle(&call, caller);
    timed->mpi_guard.frame = NULL;
    return result;
}

/* The copy that all other calls share. */
int pf_mpi_dispatch_any(unsigned number, pf_word *arguments);
