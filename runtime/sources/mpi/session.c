/* MPI_Init and MPI_Finalize. Neither makes PerFlow send a message. */
#include "calls/optional_symbols.h"
#include "sources/mpi/events.h"

int pf_handle_init(struct pf_call *call, void *comm_rank, bool is_linked) {
    pf_keep_process(true);
    int result = pf_call_forward(call);
    pf_call_count(call);
    if (result || pf_world.handle || !pf_mpi_identify(comm_rank) || !pf_groups_begin())
        return result;
    pf_clear_weak_references(); /* for what has been loaded since the start */
    pf_mpi.is_linked = is_linked;
    pf_events_begin();
    PF_STORE(pf_mpi.is_ready, true);
    struct pf_transfer transfer = pf_collective_on(call, &pf_world);
    pf_event_end(call, pf_event_post(call, PF_POST_INIT, &transfer));
    return result;
}

int pf_handle_finalize(struct pf_call *call) {
    struct pf_transfer transfer = pf_collective_on(call, &pf_world);
    struct pf_mpi_event *event = pf_event_post(call, PF_POST_COLLECTIVE, &transfer);
    pf_groups_end();
    PF_STORE(pf_mpi.is_ready, false);
    int result = pf_call_forward(call);
    pf_call_count(call);
    pf_event_end(call, event);
    return result;
}
