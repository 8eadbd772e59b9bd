/* The calls that complete requests. */
#pragma once

#include "sources/mpi/transfers.h"

PF_INLINE void pf_complete(struct pf_call *call, pf_word handle, uint64_t stamp, const void *status,
                           bool is_freed) {
    struct pf_request request;
    if (handle == pf_mpi.abi.null_request || !pf_request_take(handle, stamp, is_freed, &request))
        return;
    if (request.is_active) {
        pf_event_end(call, request.send_event);
        pf_transfer_ended(call, &request.transfer, status);
    }
    if (request.transfer.group && (is_freed || !request.is_persistent))
        pf_group_release(request.transfer.group);
}

/* `before` is a copy of the handles, which completion overwrites. */
PF_INLINE void pf_complete_all(struct pf_call *call, int result, int count, pf_word before,
                               uint64_t stamp, const char *statuses) {
    const struct pf_mpi_entry *entry = call->entry;
    const struct pf_abi *abi = &pf_mpi.abi;
    const int *indices = entry->index ? (const int *)PF_WORD(call, index) : NULL;
    const bool is_single = !entry->count || (entry->index && !entry->done);
    if (PF_UNLIKELY(result) && !is_single && pf_mpi_error_class(result) != abi->in_status)
        return;
    if (entry->index && !indices)
        return;
    const int done = is_single ? 1 : entry->done ? *(const int *)PF_WORD(call, done) : count;
    for (int i = 0; i < done; i++) {
        const int index = indices ? indices[i] : i;
        if (index < 0 || index >= count)
            continue;
        const char *status = statuses + (size_t)i * abi->status_size;
        const pf_word handle = pf_handle_at(before, (size_t)index);
        const bool is_freed = pf_handle_at(PF_WORD(call, request), (size_t)index) != handle;
        const int error = result && !is_single ? pf_status_field(status, abi->error_at) : result;
        if (!error || pf_mpi_has_received(error))
            pf_complete(call, handle, stamp, status, is_freed);
        else if (is_freed)
            pf_complete(call, handle, stamp, NULL, true);
    }
}

PF_INLINE int pf_handle_complete(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    const int count = entry->count ? PF_INT(call, count) : 1;
    struct {
        pf_word handles[PF_ON_STACK];
        struct pf_status statuses[PF_ON_STACK];
    } few;
    pf_word *before = few.handles;
    void *statuses = few.statuses;
    if (PF_UNLIKELY(count > PF_ON_STACK)) {
        before = pf_mpi_scratch(call->thread,
                                (size_t)count * (sizeof *before + sizeof(struct pf_status)));
        statuses = before ? before + count : NULL;
    }
    const bool follows = count > 0 && before && PF_WORD(call, request);
    if (PF_LIKELY(follows)) {
        if (PF_LIKELY(count == 1))
            before[0] = pf_handle_at(PF_WORD(call, request), 0);
        else
            memcpy(before, (const void *)PF_WORD(call, request),
                   (size_t)count * pf_mpi.abi.handle_size);
        statuses = pf_call_status(call, statuses);
    }
    const uint64_t stamp = PF_LOAD(pf_request_stamp);
    int result = pf_call_forward(call);
    if (call->is_fruitless)
        return result;
    pf_call_count(call);
    if (follows && statuses)
        pf_complete_all(call, result, count, (pf_word)before, stamp, statuses);
    return result;
}
