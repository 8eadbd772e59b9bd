/* Takes a thread through its blocks of records. */
#include <string.h>

#include "trace/decode.h"

enum pf_outcome pf_refuse(struct pf_worker *worker, const struct pf_input *input,
                          enum pf_fault fault, uint64_t value) {
    uint64_t thread = (uint64_t)(input - worker->analysis->inputs);
    uint64_t offset = input->row.records * sizeof(struct pf_record);
    pf_fail(worker->analysis, (struct pf_failure){fault, thread, offset, value});
    return PF_STOPPED;
}

static enum pf_outcome end(struct pf_worker *worker, struct pf_input *input, size_t left_over) {
    if (left_over || !input->is_closed)
        return pf_refuse(worker, input, left_over ? PF_CUT_RECORD : PF_NO_FOOTER, 0);
    input->row.unique_instructions = pf_set_count(&input->addresses);
    if (!pf_set_merge(&worker->addresses, &input->addresses) ||
        !pf_uses_keep(&input->uses, worker->analysis->options.least_shared_accesses, &worker->uses))
        return pf_refuse(worker, input, PF_NO_MEMORY, 0);
    pf_map_free(&input->addresses);
    pf_uses_free(&input->uses);
    return PF_ENDED;
}

/* PF_PAUSED if there are records again. */
static enum pf_outcome refill(struct pf_worker *worker, struct pf_input *input) {
    struct pf_analysis *analysis = worker->analysis;
    const size_t whole = sizeof(struct pf_record);
    if (!analysis->read_block)
        return input->is_closed ? end(worker, input, 0) : PF_STARVED;
    for (size_t have = 0; have < whole;) {
        if (!input->rest_size) {
            uint64_t thread = (uint64_t)(input - analysis->inputs);
            int64_t size = analysis->read_block(worker->number, thread, &input->rest);
            if (size < 0) {
                perflow_trace_stop(analysis);
                return PF_STOPPED;
            }
            if (!size)
                return end(worker, input, have);
            input->rest_size = (size_t)size;
        }
        size_t size = whole - have < input->rest_size ? whole - have : input->rest_size;
        if (size == whole) {
            size = input->rest_size / whole * whole;
            input->next = (const struct pf_record *)input->rest;
            input->end = input->next + size / whole;
        } else {
            memcpy((char *)&input->joined + have, input->rest, size);
            input->next = &input->joined;
            input->end = input->next + 1;
        }
        input->rest += size;
        input->rest_size -= size;
        have += size;
    }
    return PF_PAUSED;
}

static bool starts_instruction(const struct pf_record *record) {
    return record->type == PF_TYPE_BUNDLE || record->type == PF_TYPE_MAYBE_FETCHED ||
           (record->type < PF_TYPES && pf_weights[record->type] & PF_FETCH);
}

enum pf_outcome pf_advance(struct pf_worker *worker, struct pf_input *input,
                           uint64_t instructions) {
    const uint64_t before = worker->instructions;
    enum pf_outcome outcome = PF_PAUSED;
    while (outcome == PF_PAUSED) {
        if (atomic_load_explicit(&worker->analysis->is_stopped, memory_order_relaxed))
            return PF_STOPPED;
        if (input->next == input->end) {
            outcome = refill(worker, input);
            continue;
        }
        uint64_t done = worker->instructions - before;
        if (done >= instructions && starts_instruction(input->next))
            break;
        /* A plain record is one instruction at most, so that many cannot overshoot. */
        size_t count = done < instructions ? instructions - done : 1;
        size_t there = (size_t)(input->end - input->next);
        count = count < there ? count : there;
        count = count < PF_MOST_RECORDS ? count : PF_MOST_RECORDS;
        ptrdiff_t taken = input->is_closed ? 0 : pf_take(worker, input, input->next, count);
        if (taken < 0)
            return pf_refuse(worker, input, PF_NO_MEMORY, 0);
        input->next += taken;
        input->row.records += (uint64_t)taken;
        if ((size_t)taken < count) {
            outcome = pf_take_special(worker, input, *input->next++);
            input->row.records++;
        }
    }
    return outcome;
}
