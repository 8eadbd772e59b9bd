/* With `waits`: a record of each operation, from which the waits are worked out afterwards. */
#pragma once

#include "sources/mpi/call.h"

/* Once the world's size is known. */
void pf_events_begin(void);

/* Returns the next message's `sequence`, or 0, and then adds `step` to the count of its like. */
uint32_t pf_event_count_message(const struct pf_transfer *transfer, bool is_send, int step);

struct pf_mpi_event *pf_event_add(enum pf_post_kind kind, struct pf_mpi_event posted);

/* NULL without `waits`, outside a window, and for an operation that has no peer. */
PF_INLINE struct pf_mpi_event *pf_event_post(const struct pf_call *call, enum pf_post_kind kind,
                                             const struct pf_transfer *transfer) {
    if (!call->has_events)
        return NULL;
    const uint32_t sequence = kind == PF_POST_SEND ? pf_event_count_message(transfer, true, 1) : 0;
    return pf_event_add(kind, (struct pf_mpi_event){
                                  .posted_ns = call->entered_ns,
                                  .channel = transfer->channel,
                                  .peer = transfer->peer,
                                  .tag = transfer->tag,
                                  .call = call->name,
                                  .size = (uint8_t)pf_size_class(transfer->bytes),
                                  .sequence = sequence,
                              });
}

/* The call, which has been forwarded, has completed it. */
PF_INLINE void pf_event_end(const struct pf_call *call, struct pf_mpi_event *event) {
    if (!call->has_events || !event)
        return;
    event->began_ns = call->waited_from_ns;
    event->call = call->name;
    event->thread = (uint16_t)call->timed->record->thread;
    PF_STORE(event->ended_ns, call->entered_ns + call->ticks); /* it may be reused from now on */
}

/* A receive or a probe has found its message, whose peer and tag `transfer` now has. */
PF_INLINE void pf_event_found(const struct pf_call *call, const struct pf_transfer *transfer,
                              bool takes_message) {
    if (!call->has_events)
        return;
    const uint32_t sequence = pf_event_count_message(transfer, false, takes_message ? 1 : 0);
    if (transfer->event)
        transfer->event->sequence = sequence;
}

/* Its end will never be seen. */
PF_INLINE void pf_event_abandon(struct pf_mpi_event *event) {
    if (event)
        PF_STORE(event->ended_ns, 1);
}

/* The operation failed, or was cancelled. */
PF_INLINE void pf_event_drop(const struct pf_call *call, const struct pf_transfer *transfer) {
    if (!call->has_events)
        return;
    if (transfer->operation == PF_OPERATION_SEND)
        pf_event_count_message(transfer, true, -1);
    if (transfer->event)
        transfer->event->kind = 0;
    pf_event_abandon(transfer->event);
}

/* The next collective on a group. All its members count them alike. */
struct pf_transfer pf_collective_on(struct pf_call *call, struct pf_group *group);
