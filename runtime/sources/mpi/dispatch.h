/*
 * The way of every MPI call: whose it is, whether it is the program's own, and its time.
 *
 * A frequent call has an inline copy of it for the usual case, in which its entry and all switches
 * are constants, and nothing takes the address of its arguments. That halves what it costs.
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

int pf_mpi_handle_rare(struct pf_call *call, uintptr_t caller);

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
    struct pf_call copy = *call; /* so that `call` can stay in registers */
    return pf_mpi_handle_rare(&copy, caller);
}

/* The next of a tight run of polls. It reads no clock, and the first has recorded where it is. */
PF_INLINE int pf_mpi_repeat(struct pf_call call, uintptr_t caller) {
    call.is_untimed = true;
    call.timed->record->state = PF_STATE_MPI;
    return pf_mpi_handle(&call, caller);
}

PF_INLINE int pf_mpi_time(struct pf_call call, uintptr_t caller) {
    struct pf_activity *activity = call.timed->record;
    struct pf_polls *polls = &call.thread->polls;
    if (PF_UNLIKELY(polls->allowed))
        pf_polls_settle(polls, call.timed);
    activity->call = call.name;
    activity->site = caller;
    activity->is_file = call.entry->is_file;
    pf_call_show(&call, PF_MPI_NONE, PF_MPI_NONE);
    call.gap = pf_timing_switch(call.timed, PF_STATE_MPI);
    if (call.has_events) {
        call.entered_ns = activity->edge_ticks;
        call.waited_from_ns = pf_polls_began(polls, activity, call.entry->flag, call.gap);
    }
    activity->fruitless &= call.entry->flag != 0;
    return pf_mpi_handle(&call, caller);
}

/* For a call of the program's own, by a thread that is prepared for it. */
PF_INLINE int pf_mpi_record(struct pf_call call) {
    const uintptr_t *frame = (const uintptr_t *)call.arguments[0];
    const uintptr_t caller = pf_code_address(frame[1]);
    pf_guard_set(&call.timed->mpi_guard, frame);
    const bool is_repeated = call.entry->flag && call.is_examined &&
                             pf_polls_skip_clock(&call.thread->polls, call.entry);
    const int result =
        PF_LIKELY(is_repeated) ? pf_mpi_repeat(call, caller) : pf_mpi_time(call, caller);
    call.timed->mpi_guard.frame = NULL;
    return result;
}

/*
 * `number` is twice the call's, and one more for its PMPI_ name. `arguments` starts with the
 * address of the wrapper's frame.
 */
int pf_mpi_dispatch(unsigned number, pf_word *arguments);

/* Whether pf_mpi_dispatch would have nothing to look up or prepare, and no event to record. */
PF_INLINE bool pf_mpi_is_usual(unsigned number) {
    const struct pf_timed_thread *timed = pf_own_timed_thread;
    return PF_LIKELY(timed) && PF_LIKELY(timed->mpi) && PF_LIKELY(!timed->mpi_guard.frame) &&
           PF_LIKELY(pf_mpi_names[number / 2]) && PF_LIKELY(PF_LOAD(pf_mpi_linked[number])) &&
           PF_LIKELY(pf_mpi_recording.calls) && PF_LIKELY(!pf_mpi_recording.waits) &&
           PF_LIKELY(PF_LOAD(pf_mpi.is_ready)) && PF_LIKELY(pf_mpi.is_linked);
}

PF_INLINE int pf_mpi_dispatch_usual(unsigned number, pf_word *arguments) {
    struct pf_timed_thread *timed = pf_own_timed_thread;
    return pf_mpi_record((struct pf_call){&pf_mpi_entries[number / 2], arguments,
                                          pf_mpi_linked[number], timed, timed->mpi,
                                          pf_mpi_names[number / 2], .is_examined = true});
}
