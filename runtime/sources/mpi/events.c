#include "sources/mpi/events.h"

#include "sources/mpi/windows.h"
#include "spool/spool.h"

/*
 * Tags are without number, so a peer's share this many counters. Where two of one counter overtake
 * each other, the sides number them differently, and those two messages find no match.
 */
enum { TAG_COUNTERS = 127 };

/* By peer, direction and tag. Only the pages of real peers are ever touched. */
static uint32_t (*counters)[2][TAG_COUNTERS];

void pf_events_begin(void) {
    if (pf_mpi_recording.waits)
        counters = pf_allocate((size_t)pf_world.size * sizeof *counters);
}

uint32_t pf_event_count_message(const struct pf_transfer *transfer, bool is_send, int step) {
    if (!counters || !transfer->channel || transfer->peer < 0 || transfer->peer >= pf_world.size)
        return 0;
    const uint64_t place = (transfer->channel / 2 + (uint32_t)transfer->tag) % TAG_COUNTERS;
    return PF_ADD(counters[transfer->peer][is_send][place], (uint32_t)step) + 1;
}

struct pf_mpi_event *pf_event_add(enum pf_post_kind kind, struct pf_mpi_event posted) {
    bool has_peer = kind > PF_POST_PROBE || posted.peer >= 0 || posted.peer == PF_MPI_ANY;
    if (!has_peer || !posted.channel || PF_LOAD(pf_spool_section(PF_SECTION_MPI_EVENT)->lost))
        return NULL;
    struct pf_mpi_event *event = pf_windows_add(kind, posted);
    if (event)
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
