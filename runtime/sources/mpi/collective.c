/*
 * A collective's bytes are the rank's own share: what it gives, or for a broadcast or a scatter,
 * what it gets. That never needs an argument which the standard says is ignored.
 */
#include "sources/mpi/transfers.h"

static int64_t count_at(const struct pf_call *call, pf_word array, int index) {
    return call->entry->is_wide ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

static uint64_t share_of(struct pf_call *call, struct pf_group *group) {
    const struct pf_mpi_entry *entry = call->entry;
    const int root = entry->peer ? PF_INT(call, peer) : group->rank;
    /* Between two groups, the root of a gather or a scatter has no block of its own. */
    if (root == pf_mpi.abi.proc_null || (root == pf_mpi.abi.root && entry->buffer))
        return 0;
    const bool in_place = entry->buffer && PF_WORD(call, buffer) == pf_mpi.abi.in_place;
    if (in_place && (root != group->rank || group->is_inter))
        return 0; /* an error, which MPI will raise */
    const unsigned count_place = in_place ? entry->other_count : entry->count;
    const pf_word counts = call->arguments[count_place];
    const pf_word types = in_place ? PF_WORD(call, other_type) : PF_WORD(call, type);
    const bool is_array = entry->arrays & (in_place ? PF_OTHER_COUNTS : PF_COUNTS);

    int blocks = entry->blocks == PF_PER_MEMBER ? group->size : group->peers;
    uint64_t absent = 0;
    if (entry->blocks == PF_PER_NEIGHBOUR) {
        pf_group_find_neighbours(group);
        blocks = group->neighbours;
        absent = group->absent;
    }
    if (!is_array) {
        int present = entry->blocks == PF_ONE_BLOCK ? 1 : blocks - __builtin_popcountll(absent);
        return pf_bytes(call, pf_call_count_in(call, count_place) * present, types);
    }
    if (!counts || !types)
        return 0;
    if (entry->blocks == PF_ONE_BLOCK)
        return pf_bytes(call, count_at(call, counts, group->rank), types);
    uint64_t sum = 0;
    for (int i = 0; i < blocks; i++) {
        int64_t count = i < 64 && absent >> i & 1 ? 0 : count_at(call, counts, i);
        if (count > 0)
            sum += entry->arrays & PF_TYPES ? pf_bytes(call, count, pf_handle_at(types, (size_t)i))
                                            : (uint64_t)count;
    }
    return entry->arrays & PF_TYPES ? sum : pf_bytes(call, (int64_t)sum, types);
}

static int root_of(struct pf_call *call, struct pf_group *group) {
    if (!call->entry->peer)
        return PF_MPI_NONE;
    return PF_INT(call, peer) == pf_mpi.abi.root ? pf_world.rank
                                                 : pf_group_peer(group, PF_INT(call, peer));
}

int pf_handle_collective(struct pf_call *call) {
    const struct pf_mpi_entry *entry = call->entry;
    struct pf_group *group = pf_call_group(call);
    struct pf_request request = {.transfer = pf_collective_on(call, group)};
    struct pf_transfer *transfer = &request.transfer;
    if (group && entry->count) {
        transfer->operation = PF_OPERATION_COLLECTIVE;
        transfer->peer = root_of(call, group);
        transfer->bytes = share_of(call, group);
        pf_call_show(call, transfer->peer, PF_MPI_NONE);
    }
    const uint64_t child = pf_mix(transfer->channel) + (uint64_t)transfer->tag;
    const bool is_world = group && group->is_world && entry->keeps_order;
    if (entry->is_persistent) { /* ranks may start them in different orders */
        transfer->channel = pf_mix(child);
    } else {
        bool is_barrier = entry->is_barrier && !entry->request && group && !group->is_inter &&
                          (transfer->bytes || !entry->count);
        transfer->event =
            pf_event_post(call, is_barrier ? PF_POST_BARRIER : PF_POST_COLLECTIVE, transfer);
    }

    int result = pf_call_forward(call);
    if (result || entry->is_persistent)
        pf_call_count(call);
    else
        pf_transfer_posted(call, transfer, true);
    if (result) {
        pf_event_drop(call, transfer);
        return result;
    }
    if (entry->created)
        pf_group_created(entry->created_kind, PF_WORD(call, created), child, is_world);
    if (!entry->request)
        pf_event_end(call, transfer->event);
    else if (entry->is_persistent || transfer->event)
        pf_transfer_track(call, &request);
    return result;
}

int pf_handle_create(struct pf_call *call) {
    int result = pf_call_forward(call);
    pf_call_count(call);
    if (!result)
        pf_group_created_alone(PF_WORD(call, created));
    return result;
}
