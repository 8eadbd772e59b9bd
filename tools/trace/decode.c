#include "trace/decode.h"

enum { AARCH64_FILE = 0x08, FIRST_VERSION_TO_TIME_CALLS = 6 };

static uint64_t counted(uint64_t sum, uint64_t weight) {
    return sum / weight & PF_MOST_RECORDS;
}

/* The tools that look at each record. False without memory. */
static bool feed_tools(struct pf_worker *worker, struct pf_input *input,
                       const struct pf_record *records, size_t count) {
    const struct pf_options *options = &worker->analysis->options;
    const unsigned line_bits = (unsigned)options->line_bits;
    const struct pf_origin origin = {input->space, input->row.pid, input->row.tid, input->pc};
    const struct pf_accessor accessor = {origin.space, origin.pid, origin.pc, &input->row.misses};
    if (worker->columns) {
        if (worker->columns->rows + count > PF_BATCH_ROWS)
            pf_flush_columns(worker);
        pf_columns_feed(worker->columns, records, count, &origin);
    }
    return (!options->with_cache || pf_caches_feed(&worker->caches, records, count, &accessor)) &&
           (!options->with_reuse ||
            pf_reuse_feed(&worker->reuse, records, count, origin.space, line_bits)) &&
           (!options->with_executions ||
            pf_executions_feed(&worker->executions, records, count, &origin, &input->flow)) &&
           (!options->with_sharing ||
            pf_uses_feed(&input->uses, records, count, &origin, line_bits));
}

ptrdiff_t pf_take(struct pf_worker *worker, struct pf_input *input, const struct pf_record *records,
                  size_t count) {
    const struct pf_options *options = &worker->analysis->options;
    struct pf_thread_row *row = &input->row;
    uint64_t sum = 0;
    size_t plain = pf_scan(records, count, worker->pcs, &sum);
    if (!plain)
        return 0;
    if (options->with_counts &&
        !pf_note_instructions(&input->addresses, worker->pcs, counted(sum, PF_FETCH)))
        return -1;
    worker->instructions += counted(sum, PF_FETCH);
    row->instructions += counted(sum, PF_FETCH);
    row->loads += counted(sum, PF_LOAD);
    row->stores += counted(sum, PF_STORE);
    row->prefetches += counted(sum, PF_PREFETCH);
    row->unfetched_instructions += counted(sum, PF_UNFETCHED);

    if (!feed_tools(worker, input, records, plain))
        return -1;
    for (size_t i = plain; i-- > 0;)
        if (pf_weights[records[i].type] & (PF_FETCH | PF_UNFETCHED)) {
            input->pc = records[i].address;
            input->next_pc = records[i].address + records[i].size;
            break;
        }
    return (ptrdiff_t)plain;
}

static enum pf_outcome take_one(struct pf_worker *worker, struct pf_input *input, uint16_t type,
                                uint16_t size, uint64_t address) {
    struct pf_record record = {type, size, address};
    return pf_take(worker, input, &record, 1) < 0 ? pf_refuse(worker, input, PF_NO_MEMORY, 0)
                                                  : PF_PAUSED;
}

/* A bundle has the lengths of up to eight instructions that follow the last. */
static enum pf_outcome take_bundle(struct pf_worker *worker, struct pf_input *input,
                                   struct pf_record record) {
    if (!record.size || record.size > sizeof record.address)
        return pf_refuse(worker, input, PF_BAD_BUNDLE, record.size);
    enum pf_outcome outcome = PF_PAUSED;
    for (unsigned i = 0; i < record.size && outcome == PF_PAUSED; i++) {
        uint8_t length = (uint8_t)(record.address >> 8 * i);
        outcome = length ? take_one(worker, input, PF_TYPE_INSTRUCTION, length, input->next_pc)
                         : pf_refuse(worker, input, PF_BAD_BUNDLE, record.size);
    }
    return outcome;
}

static enum pf_outcome block(const struct pf_options *options, struct pf_input *input,
                             uint64_t latency_us) {
    if (!options->quantum || latency_us < options->block_threshold_us)
        return PF_PAUSED;
    if (__builtin_mul_overflow(latency_us, options->block_scale, &input->blocks_for) ||
        input->blocks_for > options->max_block)
        input->blocks_for = options->max_block;
    return PF_BLOCKED;
}

static enum pf_outcome take_marker(const struct pf_options *options, struct pf_input *input,
                                   struct pf_record record) {
    if (record.size == PF_MARKER_FILE_TYPE) {
        input->row.file_type = record.address;
        input->space.mask = record.address & AARCH64_FILE ? UINT64_MAX >> 8 : UINT64_MAX;
    } else if (record.size == PF_MARKER_MAY_BLOCK) {
        if (input->version < FIRST_VERSION_TO_TIME_CALLS)
            return block(options, input, options->block_threshold_us);
        input->is_in_call = true;
        input->call_at = input->row.instructions;
    } else if (record.size == PF_MARKER_TIMESTAMP) {
        uint64_t before = input->timestamp;
        bool ends_call = input->is_in_call && input->call_at == input->row.instructions;
        input->timestamp = record.address;
        pf_uses_set_time(&input->uses, record.address);
        input->is_in_call = false;
        if (ends_call && before && record.address >= before)
            return block(options, input, record.address - before);
    }
    return PF_PAUSED;
}

/* A range that is too long for `size` takes a second record, with its end. */
static void take_flush(struct pf_worker *worker, struct pf_input *input, struct pf_record record) {
    bool is_end = record.type == PF_TYPE_CODE_FLUSH_END || record.type == PF_TYPE_DATA_FLUSH_END;
    if (!is_end)
        input->flush_start = record.address;
    if (worker->analysis->options.with_cache)
        pf_caches_flush(&worker->caches, record.type < PF_TYPE_DATA_FLUSH, input->flush_start,
                        is_end ? record.address - input->flush_start : record.size, input->space);
}

enum pf_outcome pf_take_special(struct pf_worker *worker, struct pf_input *input,
                                struct pf_record record) {
    if (input->is_closed && record.type != PF_TYPE_HEADER)
        return pf_refuse(worker, input, PF_AFTER_FOOTER, 0);
    if (record.type == PF_TYPE_MAYBE_FETCHED)
        record.type = record.address == input->pc ? PF_TYPE_UNFETCHED : PF_TYPE_INSTRUCTION;
    switch (record.type) {
    case PF_TYPE_MARKER:
        return take_marker(&worker->analysis->options, input, record);
    case PF_TYPE_BUNDLE:
        return take_bundle(worker, input, record);
    case PF_TYPE_CODE_FLUSH ... PF_TYPE_DATA_FLUSH_END:
        take_flush(worker, input, record);
        return PF_PAUSED;
    case PF_TYPE_THREAD:
        if (input->has_tid && input->row.tid != record.address)
            return pf_refuse(worker, input, PF_SECOND_THREAD, record.address);
        input->has_tid = true;
        input->row.tid = record.address;
        return PF_PAUSED;
    case PF_TYPE_PID:
        input->row.pid = record.address;
        input->space.salt = record.address * PF_GOLDEN | 1ULL << 63;
        return PF_PAUSED;
    case PF_TYPE_HEADER:
        input->version = record.address;
        input->is_closed = false;
        return PF_PAUSED;
    case PF_TYPE_FOOTER:
        input->is_closed = true;
        return PF_PAUSED;
    case PF_TYPE_THREAD_EXIT:
        return PF_PAUSED;
    default:
        break;
    }
    uint64_t weight = record.type < PF_TYPES ? pf_weights[record.type] : 0;
    if (!weight)
        return pf_refuse(worker, input, PF_UNKNOWN_TYPE, record.type);
    if (!record.size && weight & (PF_FETCH | PF_UNFETCHED)) {
        input->pc = record.address; /* a filtered trace names an access's instruction so */
        return PF_PAUSED;
    }
    return take_one(worker, input, record.type, record.size ? record.size : 1, record.address);
}
