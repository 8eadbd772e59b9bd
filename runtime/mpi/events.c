#include "mpi/events.h"

#include "spool/spool.h"

struct pf_mpi_event *pf_event_add(const struct pf_call *call, enum pf_post_kind kind,
                                  const struct pf_transfer *transfer) {
    bool has_peer = kind > PF_POST_PROBE || transfer->peer >= 0 || transfer->peer == PF_MPI_ANY;
    /* Messages are matched by their order, so none may be recorded after one that was not. */
    if (!has_peer || !transfer->channel || PF_LOAD(pf_spool_section(PF_SECTION_MPI_EVENT)->lost))
        return NULL;
    struct pf_mpi_event *event = pf_spool_claim(PF_SECTION_MPI_EVENT);
    if (!event)
        return NULL;
    *event = (struct pf_mpi_event){
        .posted_ns = call->entered_ns,
        .channel = transfer->channel,
        .peer = transfer->peer,
        .tag = transfer->tag,
        .call = call->name,
        .size = (uint8_t)pf_size_class(transfer->bytes),
    };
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
