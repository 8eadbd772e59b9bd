/* With `waits`: a record of each operation, from which the waits are worked out afterwards. */
#pragma once

#include "mpi/call.h"

struct pf_mpi_event *pf_event_add(const struct pf_call *call, enum pf_post_kind kind,
                                  const struct pf_transfer *transfer);

/* NULL without `waits`, without room, and for an operation that has no peer. */
static inline struct pf_mpi_event *pf_event_post(const struct pf_call *call, enum pf_post_kind kind,
                                                 const struct pf_transfer *transfer) {
    return pf_recording.waits ? pf_event_add(call, kind, transfer) : NULL;
}

/* The call, which has been forwarded, has completed it. */
static inline void pf_event_end(const struct pf_call *call, struct pf_mpi_event *event) {
    if (!event)
        return;
    event->began_ns = call->waited_from_ns;
    event->ended_ns = call->entered_ns + call->ticks;
    event->call = call->name;
    event->thread = (uint16_t)call->worker->record->thread;
}

static inline void pf_event_drop(struct pf_mpi_event *event) {
    if (event)
        event->kind = 0;
}

/* The next collective on a group. All its members count them alike. */
struct pf_transfer pf_collective_on(struct pf_call *call, struct pf_group *group);
