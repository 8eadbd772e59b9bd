/* With `waits`: a record of each operation, from which the waits are worked out afterwards. */
#pragma once

#include "sources/mpi/call.h"

struct pf_mpi_event *pf_event_add(enum pf_post_kind kind, struct pf_mpi_event posted);

/* NULL without `waits`, without room, and for an operation that has no peer. */
PF_INLINE struct pf_mpi_event *pf_event_post(const struct pf_call *call, enum pf_post_kind kind,
                                             const struct pf_transfer *transfer) {
    if (!PF_UNLIKELY(pf_mpi_recording.waits))
        return NULL;
    return pf_event_add(kind, (struct pf_mpi_event){
                                  .posted_ns = call->entered_ns,
                                  .channel = transfer->channel,
                                  .peer = transfer->peer,
                                  .tag = transfer->tag,
                                  .call = call->name,
                                  .size = (uint8_t)pf_size_class(transfer->bytes),
                              });
}

/* The call, which has been forwarded, has completed it. */
PF_INLINE void pf_event_end(const struct pf_call *call, struct pf_mpi_event *event) {
    if (!event)
        return;
    event->began_ns = call->waited_from_ns;
    event->ended_ns = call->entered_ns + call->ticks;
    event->call = call->name;
    event->thread = (uint16_t)call->timed->record->thread;
}

PF_INLINE void pf_event_drop(struct pf_mpi_event *event) {
    if (event)
        event->kind = 0;
}

/* The next collective on a group. All its members count them alike. */
struct pf_transfer pf_collective_on(struct pf_call *call, struct pf_group *group);
