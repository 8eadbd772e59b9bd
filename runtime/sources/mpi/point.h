/* Sends, receives and probes. Arguments are read before the call, while their handles are sound. */
#pragma once

#include "sources/mpi/transfers.h"

PF_INLINE uint64_t pf_point_data_bytes(struct pf_call *call) {
    if (!call->entry->partitions)
        return pf_bytes(call, pf_call_count_in(call, call->entry->count), PF_WORD(call, type));
    return pf_bytes(call, (int64_t)PF_WORD(call, count) * PF_INT(call, partitions),
                    PF_WORD(call, type));
}

PF_INLINE void pf_point_describe(struct pf_call *call, struct pf_group *group,
                                 enum pf_operation operation, int rank, int tag,
                                 struct pf_transfer *transfer) {
    *transfer = (struct pf_transfer){
        .call = call->name,
        .operation = operation,
        .peer = pf_group_peer(group, rank),
        .tag = tag == pf_mpi.abi.any_tag ? PF_MPI_ANY : tag,
        /* Partitioned operations match only each other. */
        .channel = group ? group->channel + call->entry->partitions : 0,
    };
    pf_call_show(call, transfer->peer, transfer->tag);
    if (transfer->peer == PF_MPI_ANY && group && operation == PF_OPERATION_RECEIVE)
        pf_group_hold(transfer->group = group);
}

PF_INLINE void pf_point_describe_receive(struct pf_call *call, struct pf_group *group,
                                         struct pf_transfer *transfer) {
    const struct pf_mpi_entry *entry = call->entry;
    if (entry->source) {
        pf_point_describe(call, group, PF_OPERATION_RECEIVE, PF_INT(call, source),
                          PF_INT(call, source_tag), transfer);
        /* MPICH 4.0 completes an MPI_Isendrecv with whatever status its request last held. */
        transfer->has_own_bytes =
            entry->partitions || (entry->other_count && pf_mpi.abi.kind != PF_ABI_OPEN_MPI);
        if (entry->partitions)
            transfer->bytes = pf_point_data_bytes(call);
        else if (entry->other_count && transfer->peer != PF_MPI_NOBODY)
            transfer->bytes = pf_bytes(call, pf_call_count_in(call, entry->other_count),
                                       PF_WORD(call, other_type));
        return;
    }
    /* The probe has the event. MPI_MESSAGE_NO_PROC was never stored. */
    struct pf_request matched;
    bool found = PF_WORD(call, message) &&
                 pf_request_take(pf_message_key(pf_handle_at(PF_WORD(call, message), 0)),
                                 UINT64_MAX, true, &matched);
    *transfer = (struct pf_transfer){
        .call = call->name,
        .operation = PF_OPERATION_RECEIVE,
        .peer = found ? matched.transfer.peer : PF_MPI_NOBODY,
        .tag = found ? matched.transfer.tag : PF_MPI_NONE,
    };
}

PF_INLINE void pf_point_let_go(struct pf_transfer *transfer) {
    if (transfer->group)
        pf_group_release(transfer->group);
}

PF_INLINE int pf_handle_point(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    const bool sends = entry->peer;
    const bool receives = entry->source || !sends;
    struct pf_group *group = entry->group ? pf_call_group(call) : NULL;
    /* A request stands for the receive, where there is one. */
    struct pf_request request;
    struct pf_transfer other;
    struct pf_transfer *send = receives ? &other : &request.transfer;
    struct pf_transfer *last = &request.transfer;
    request.send_event = NULL;
    if (sends) {
        pf_point_describe(call, group, PF_OPERATION_SEND, PF_INT(call, peer), PF_INT(call, tag),
                          send);
        send->bytes = send->peer == PF_MPI_NOBODY ? 0 : pf_point_data_bytes(call);
        if (!entry->is_persistent)
            send->event = pf_event_post(call, PF_POST_SEND, send);
    }
    struct pf_status own;
    const void *status = entry->status ? pf_call_status(call, &own) : NULL;
    if (receives) {
        pf_point_describe_receive(call, group, last);
        if (!entry->is_persistent)
            last->event = pf_event_post(call, PF_POST_RECEIVE, last);
    }

    int result = pf_call_forward(call);
    if (PF_UNLIKELY(result) && !(status && pf_mpi_has_received(result))) {
        if (sends && !entry->is_persistent)
            pf_event_drop(call, send);
        if (receives)
            pf_event_drop(call, last);
        pf_call_count(call);
        pf_point_let_go(last);
        return result;
    }
    if (entry->is_persistent) {
        pf_call_count(call);
    } else {
        if (sends)
            pf_transfer_posted(call, send, true);
        if (receives)
            pf_transfer_posted(call, last, !sends);
    }
    if (entry->request && last->peer != PF_MPI_NONE) {
        request.send_event = sends && receives ? send->event : NULL;
        pf_transfer_track(call, &request);
        return result;
    }
    if (sends)
        pf_event_end(call, send->event);
    if (status)
        pf_transfer_ended(call, last, status);
    pf_point_let_go(last);
    return result;
}

PF_INLINE int pf_handle_probe(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    struct pf_status own;
    const void *status = pf_call_status(call, &own);
    if (!call->is_untimed)
        pf_call_show(call, pf_group_peer(pf_call_group(call), PF_INT(call, source)),
                     PF_INT(call, source_tag) == pf_mpi.abi.any_tag ? PF_MPI_ANY
                                                                    : PF_INT(call, source_tag));
    int result = pf_call_forward(call);
    if (call->is_fruitless)
        return result;
    struct pf_group *group = result ? NULL : pf_call_group(call);
    if (!group) {
        pf_call_count(call);
        return result;
    }
    struct pf_request found = {
        .transfer =
            {
                .peer = pf_group_peer(group, pf_status_field(status, pf_mpi.abi.source_at)),
                .tag = pf_status_field(status, pf_mpi.abi.tag_at),
                .bytes = pf_status_bytes(status),
                .channel = group->channel,
            },
    };
    struct pf_transfer *seen = &found.transfer;
    pf_row_add_call(pf_tally_row(&call->thread->tally, call->name, PF_OPERATION_NONE, seen->peer,
                                 seen->peer >= 0 ? seen->tag : PF_MPI_NONE),
                    call->ticks);
    seen->event = pf_event_post(call, entry->message ? PF_POST_RECEIVE : PF_POST_PROBE, seen);
    pf_event_found(call, seen, entry->message);
    pf_event_end(call, seen->event);
    if (entry->message && seen->peer != PF_MPI_NOBODY) {
        found.key = pf_message_key(pf_handle_at(PF_WORD(call, message), 0));
        pf_request_add(&found);
    }
    return result;
}
