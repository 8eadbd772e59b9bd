/* The calls that start, complete and free requests. */
#include "mpi/transfers.h"

enum { ON_STACK = 16 };

static void start(struct pf_call *call, struct pf_request *request, bool owns_call) {
    struct pf_transfer *transfer = &request->transfer;
    if (transfer->call != call->name)
        transfer->tally = NULL;
    transfer->call = call->name;
    request->is_active = true;
    pf_transfer_posted(call, transfer, owns_call);
    if (transfer->operation == PF_OPERATION_SEND || transfer->operation == PF_OPERATION_RECEIVE) {
        bool sends = transfer->operation == PF_OPERATION_SEND;
        transfer->event = pf_event_post(call, sends ? PF_POST_SEND : PF_POST_RECEIVE, transfer);
    } else {
        transfer->tag = (int)((transfer->tag + 1U) & INT32_MAX);
        transfer->event = pf_event_post(call, PF_POST_COLLECTIVE, transfer);
    }
}

int pf_handle_start(struct pf_call *call) {
    const int count = call->entry->count ? PF_INT(call, count) : 1;
    const pf_word handles = PF_WORD(call, request);
    /* Open MPI replaces a request whose buffered send is still under way. */
    struct pf_request *few[ON_STACK];
    struct pf_request **requests =
        count > ON_STACK ? pf_call_scratch(call, (size_t)count * sizeof(void *)) : few;
    for (int i = 0; i < count && requests; i++)
        requests[i] = handles ? pf_request_find(pf_handle_at(handles, (size_t)i)) : NULL;
    int result = pf_call_forward(call);
    bool is_counted = false;
    for (int i = 0; i < count && requests && !result; i++) {
        if (!requests[i])
            continue;
        start(call, requests[i], count == 1);
        is_counted = count == 1;
        struct pf_request moved;
        pf_word handle = pf_handle_at(handles, (size_t)i);
        if (handle != requests[i]->key &&
            pf_request_take(requests[i]->key, requests[i]->stamp, true, &moved)) {
            moved.key = handle;
            pf_request_add(&moved);
        }
    }
    if (!is_counted)
        pf_call_count(call);
    return result;
}

static void finish(struct pf_call *call, pf_word handle, uint64_t stamp, const void *status,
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
static void finish_all(struct pf_call *call, int result, int count, pf_word before, uint64_t stamp,
                       const char *statuses) {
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
            finish(call, handle, stamp, status, is_freed);
        else if (is_freed)
            finish(call, handle, stamp, NULL, true);
    }
}

int pf_handle_complete(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    const int count = entry->count ? PF_INT(call, count) : 1;
    struct {
        pf_word handles[ON_STACK];
        struct pf_status statuses[ON_STACK];
    } few;
    pf_word *before = few.handles;
    void *statuses = few.statuses;
    if (count > ON_STACK) {
        before = pf_call_scratch(call, (size_t)count * (sizeof *before + sizeof(struct pf_status)));
        statuses = before ? before + count : NULL;
    }
    const bool follows = count > 0 && before && PF_WORD(call, request);
    if (follows) {
        if (count == 1)
            before[0] = pf_handle_at(PF_WORD(call, request), 0);
        else
            memcpy(before, (const void *)PF_WORD(call, request), (size_t)count * pf_mpi.abi.handle_size);
        statuses = pf_call_status(call, statuses);
    }
    const uint64_t stamp = PF_LOAD(pf_request_stamp);
    int result = pf_call_forward(call);
    if (call->is_fruitless)
        return result;
    pf_call_count(call);
    if (follows && statuses)
        finish_all(call, result, count, (pf_word)before, stamp, statuses);
    return result;
}

/* A receive that is freed before it is complete never tells its bytes. */
int pf_handle_free_request(struct pf_call *call) {
    struct pf_request request;
    struct pf_status status = {0};
    int is_complete = 0;
    const pf_word handle = PF_WORD(call, request) ? pf_handle_at(PF_WORD(call, request), 0) : 0;
    const bool found = pf_request_take(handle, UINT64_MAX, true, &request);
    if (found && request.is_active && request.transfer.operation != PF_OPERATION_SEND &&
        pf_mpi.ask.request_get_status(handle, &is_complete, &status))
        is_complete = 0;
    int result = pf_call_forward(call);
    pf_call_count(call);
    if (is_complete)
        pf_transfer_ended(call, &request.transfer, &status);
    if (found && request.transfer.group)
        pf_group_release(request.transfer.group);
    return result;
}
