#include "sources/mpi/events.h"

#include "spool/spool.h"

struct pf_mpi_event *pf_event_add(enum pf_post_kind kind, struct pf_mpi_event posted) {
    bool has_peer = kind > PF_POST_PROBE || posted.peer >= 0 || posted.peer == PF_MPI_ANY;
    /* Messages are matched by their order, so none may be recorded after one that was not. */
    if (!has_peer || !posted.channel || PF_LOAD(pf_spool_section(PF_SECTION_MPI_EVENT)->lost))
        return NULL;
    struct pf_mpi_event *event = pf_spool_claim(PF_SECTION_MPI_EVENT);
    if (!event)
        return NULL;
    *event = posted;
    PF_STORE(event->kind, (uint8_t)kind);
    return event;
}

struct pf_transfer pf_collective_on(struct pf_call *call, struct pf_group *group) {
    return (struct pf_transfer){
        .call = call->name,
        .peer = PF_MPI_NONE,
        .tag = group ? (int)(group->collectives++ & INT32_MAX) : 0,
        .channel = group ? group->channel : 0,
    };
}
