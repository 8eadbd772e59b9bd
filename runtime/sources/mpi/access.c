/* Calls that reach another rank's window, or a file. */
#include "sources/mpi/transfers.h"

int pf_handle_one_sided(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    struct pf_transfer transfer = {
        .call = call->name,
        .operation = PF_OPERATION_ONE_SIDED,
        .peer = pf_group_peer(pf_call_group(call), PF_INT(call, peer)),
    };
    if (transfer.peer != PF_MPI_NOBODY)
        transfer.bytes = pf_bytes(call, entry->count ? pf_call_count_in(call, entry->count) : 1,
                                  PF_WORD(call, type));
    pf_call_show(call, transfer.peer, PF_MPI_NONE);
    int result = pf_call_forward(call);
    if (result)
        pf_call_count(call);
    else
        pf_transfer_posted(call, &transfer, true);
    return result;
}

/* The bytes of a split collective are counted at its end, whose status has them. */
int pf_handle_file(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    struct pf_group *file = pf_call_group(call);
    struct pf_request request = {.transfer = pf_collective_on(call, entry->is_joint ? file : NULL)};
    struct pf_transfer *transfer = &request.transfer;
    const bool begins = !entry->status && !entry->request;
    if (entry->count)
        transfer->bytes = pf_bytes(call, pf_call_count_in(call, entry->count), PF_WORD(call, type));
    else if (file)
        transfer->bytes = file->begun_bytes;
    if (begins && file)
        file->begun_bytes = transfer->bytes;
    transfer->operation = begins ? PF_OPERATION_NONE : entry->operation;
    transfer->event = pf_event_post(call, PF_POST_COLLECTIVE, transfer);
    struct pf_status own = {0};
    const void *status = entry->status ? pf_call_status(call, &own) : &own;

    int result = pf_call_forward(call);
    if (result) {
        pf_event_drop(call, transfer);
        pf_call_count(call);
        return result;
    }
    pf_transfer_posted(call, transfer, true);
    if (entry->request)
        pf_transfer_track(call, &request);
    else
        pf_transfer_ended(call, transfer, status);
    return result;
}
