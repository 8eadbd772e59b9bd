/* The calls that start and free requests. */
#include "sources/mpi/transfers.h"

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
    struct pf_request *few[PF_ON_STACK];
    struct pf_request **requests =
        count > PF_ON_STACK ? pf_mpi_scratch(call->thread, (size_t)count * sizeof(void *)) : few;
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
    else if (found && request.is_active)
        pf_event_abandon(request.transfer.event);
    if (found && request.transfer.group)
        pf_group_release(request.transfer.group);
    return result;
}
