#include "trace/executions.h"

#include <string.h>

/* After these markers, the next instruction is not the one that the last one chose. */
static bool breaks_flow(const struct pf_record *marker) {
    return marker->size == PF_MARKER_KERNEL_EVENT || marker->size == PF_MARKER_KERNEL_TRANSFER ||
           marker->size == PF_MARKER_WINDOW;
}

static void add_encoding(struct pf_flow *flow, struct pf_record record) {
    const uint64_t bytes = record.address;
    if (record.size <= sizeof bytes && flow->encoding_size + record.size <= PF_LONGEST_ENCODING) {
        memcpy(flow->encoding + flow->encoding_size, &bytes, record.size);
        flow->encoding_size += record.size;
    }
}

static bool is_rewritten(const struct pf_instruction *row, const struct pf_flow *flow) {
    return flow->encoding_size && (row->encoding_size != flow->encoding_size ||
                                   memcmp(row->encoding, flow->encoding, flow->encoding_size) != 0);
}

/* Valid until the next call. */
static struct pf_instruction *row_of(struct pf_executions *executions, struct pf_record record,
                                     const struct pf_origin *origin, const struct pf_flow *flow) {
    const uint64_t key = record.address ^ origin->space.salt;
    struct pf_slot *slot = pf_map_home(&executions->numbers, key);
    if (slot->key != key || !slot->value)
        slot = pf_map_at(&executions->numbers, key);
    if (!slot)
        return NULL;
    struct pf_instruction *rows = executions->rows.items;
    if (slot->value && !is_rewritten(&rows[slot->value - 1], flow))
        return &rows[slot->value - 1];
    struct pf_instruction *row = pf_list_add(&executions->rows, sizeof *row);
    if (!row)
        return NULL;
    *row = (struct pf_instruction){origin->pid, record.address, record.size, record.type,
                                   .encoding_size = flow->encoding_size};
    memcpy(row->encoding, flow->encoding, flow->encoding_size);
    slot->value = executions->rows.count;
    return row;
}

bool pf_executions_feed(struct pf_executions *executions, const struct pf_record *records,
                        size_t count, const struct pf_origin *origin, struct pf_flow *flow) {
    if (!executions->numbers.size && !pf_map_grow(&executions->numbers))
        return false;
    struct pf_instruction *previous = NULL;
    if (flow->previous.size) {
        previous = row_of(executions, flow->previous, origin, &(struct pf_flow){0});
        if (!previous)
            return false;
    }
    for (const struct pf_record *record = records; record < records + count; record++) {
        if (record->type == PF_TYPE_ENCODING)
            add_encoding(flow, *record);
        if (record->type == PF_TYPE_MARKER && breaks_flow(record))
            previous = NULL;
        if (record->type == PF_TYPE_UNFETCHED)
            flow->encoding_size = 0;
        if (!(pf_weights[record->type] & PF_FETCH))
            continue;
        if (previous && record->address == previous->address + previous->size)
            previous->not_taken++;
        else if (previous)
            previous->taken++;
        struct pf_instruction *row = row_of(executions, *record, origin, flow);
        if (!row)
            return false;
        flow->encoding_size = 0;
        flow->previous = *record;
        row->executions++;
        /* From version 5 on, a conditional branch says itself where it went. */
        row->taken += record->type == PF_TYPE_TAKEN;
        row->not_taken += record->type == PF_TYPE_NOT_TAKEN;
        previous = record->type == PF_TYPE_TAKEN || record->type == PF_TYPE_NOT_TAKEN ? NULL : row;
    }
    if (!previous)
        flow->previous.size = 0;
    return true;
}

void pf_executions_free(struct pf_executions *executions) {
    pf_map_free(&executions->numbers);
    pf_list_free(&executions->rows);
}
