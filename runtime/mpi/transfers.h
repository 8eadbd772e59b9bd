/* Counting a transfer: a send or a collective when it is posted, and the rest when they end. */
#pragma once

#include "mpi/events.h"

static inline struct pf_mpi_row *pf_transfer_row(struct pf_call *call, struct pf_transfer *transfer) {
    struct pf_tally *tally = &call->thread->tally;
    if (transfer->tally == tally)
        return transfer->row;
    bool is_message = transfer->operation <= PF_OPERATION_RECEIVE && transfer->peer >= 0;
    transfer->tally = tally;
    return transfer->row = pf_tally_row(tally, transfer->call, transfer->operation, transfer->peer,
                                        is_message && transfer->operation ? transfer->tag : PF_MPI_NONE);
}

/* Counts its bytes, if they are known by now. With `owns_call`, the call goes in its row too. */
void pf_transfer_posted(struct pf_call *call, struct pf_transfer *transfer, bool owns_call);

/* `status` is NULL if it failed. It does not release the group. */
void pf_transfer_ended(struct pf_call *call, struct pf_transfer *transfer, const void *status);

/* Keeps it under the request that the call has returned. */
static inline void pf_transfer_track(struct pf_call *call, struct pf_request *request) {
    request->key = pf_handle_at(PF_WORD(call, request), 0);
    request->is_persistent = call->entry->is_persistent;
    request->is_active = !request->is_persistent;
    pf_request_add(request);
}
