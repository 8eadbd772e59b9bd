/* Counting a transfer: a send or a collective when it is posted, and the rest when they end. */
#pragma once

#include "sources/mpi/events.h"

PF_INLINE struct pf_mpi_row *pf_transfer_row(struct pf_call *call, struct pf_transfer *transfer) {
    struct pf_tally *tally = &call->thread->tally;
    if (transfer->tally == tally)
        return transfer->row;
    bool is_message = transfer->operation <= PF_OPERATION_RECEIVE && transfer->peer >= 0;
    transfer->tally = tally;
    return transfer->row =
               pf_tally_row(tally, transfer->call, transfer->operation, transfer->peer,
                            is_message && transfer->operation ? transfer->tag : PF_MPI_NONE);
}

PF_INLINE struct pf_mpi_row *pf_transfer_unresolved_row(struct pf_call *call,
                                                        const struct pf_transfer *transfer) {
    return pf_tally_row(&call->thread->tally, transfer->call, PF_OPERATION_RECEIVE, PF_MPI_ANY,
                        PF_MPI_ANY);
}

PF_INLINE bool pf_transfer_is_wild(const struct pf_transfer *transfer) {
    return transfer->peer == PF_MPI_ANY || (transfer->peer >= 0 && transfer->tag < 0);
}

/* Counts its bytes, if they are known by now. With `owns_call`, the call goes in its row too. */
PF_INLINE void pf_transfer_posted(struct pf_call *call, struct pf_transfer *transfer,
                                  bool owns_call) {
    const enum pf_operation operation = transfer->operation;
    if (operation == PF_OPERATION_RECEIVE && pf_transfer_is_wild(transfer)) {
        transfer->moves = owns_call;
        transfer->ticks = call->ticks;
        if (owns_call) { /* counted now, since the job may not live to complete it */
            struct pf_mpi_row *row = pf_transfer_unresolved_row(call, transfer);
            row->calls++;
            row->ticks += (int64_t)call->ticks;
        }
        return;
    }
    struct pf_mpi_row *row = pf_transfer_row(call, transfer);
    if (owns_call)
        pf_row_add_call(row, call->ticks);
    bool is_known = operation == PF_OPERATION_SEND || operation == PF_OPERATION_COLLECTIVE ||
                    operation == PF_OPERATION_ONE_SIDED;
    if (is_known && transfer->peer != PF_MPI_NOBODY)
        pf_tally_transfer(&call->thread->tally, row, transfer->bytes, 1);
}

PF_INLINE void pf_transfer_receive(struct pf_call *call, struct pf_transfer *transfer,
                                   const void *status) {
    if (transfer->peer == PF_MPI_NOBODY)
        return;
    int source = pf_status_field(status, pf_mpi.abi.source_at);
    uint64_t bytes = pf_status_bytes(status);
    if (transfer->has_own_bytes) {
        bytes = transfer->bytes;
    } else if (pf_transfer_is_wild(transfer)) {
        if (transfer->peer == PF_MPI_ANY)
            transfer->peer = pf_group_peer(transfer->group, source);
        transfer->tag = pf_status_field(status, pf_mpi.abi.tag_at);
        transfer->tally = NULL;
    }
    struct pf_mpi_row *row = pf_transfer_row(call, transfer);
    if (transfer->moves) {
        struct pf_mpi_row *unresolved = pf_transfer_unresolved_row(call, transfer);
        unresolved->calls--;
        unresolved->ticks -= (int64_t)transfer->ticks;
        pf_row_add_call(row, transfer->ticks);
    }
    pf_tally_transfer(&call->thread->tally, row, bytes, 1);
    pf_event_found(call, transfer, true);
    if (transfer->event) {
        transfer->event->peer = transfer->peer;
        transfer->event->tag = transfer->tag;
        transfer->event->size = (uint8_t)pf_size_class(bytes);
    }
}

/* `status` is NULL if it failed. It does not release the group. */
PF_INLINE void pf_transfer_ended(struct pf_call *call, struct pf_transfer *transfer,
                                 const void *status) {
    struct pf_tally *tally = &call->thread->tally;
    const enum pf_operation operation = transfer->operation;
    bool is_message = operation == PF_OPERATION_SEND || operation == PF_OPERATION_RECEIVE;
    if (!status || (is_message && !transfer->has_own_bytes && pf_status_is_cancelled(status))) {
        if (operation == PF_OPERATION_SEND && transfer->peer != PF_MPI_NOBODY)
            pf_tally_transfer(tally, pf_transfer_row(call, transfer), transfer->bytes, -1);
        pf_event_drop(call, transfer);
        return;
    }
    if (operation == PF_OPERATION_RECEIVE)
        pf_transfer_receive(call, transfer, status);
    else if (operation == PF_OPERATION_READ || operation == PF_OPERATION_WRITE)
        pf_tally_transfer(tally, pf_transfer_row(call, transfer),
                          pf_min(pf_status_bytes(status), transfer->bytes), 1);
    pf_event_end(call, transfer->event);
}

/* Keeps it under the request that the call has returned. */
PF_INLINE void pf_transfer_track(struct pf_call *call, struct pf_request *request) {
    request->key = pf_handle_at(PF_WORD(call, request), 0);
    request->is_persistent = call->entry->is_persistent;
    request->is_active = !request->is_persistent;
    pf_request_add(request);
}
