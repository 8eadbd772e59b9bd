#include "trace/uses.h"

enum { INSTRUCTIONS_PER_US = 1000, MASK_BITS = 6 };

void pf_uses_set_time(struct pf_uses *uses, uint64_t timestamp_us) {
    if (!uses->timestamp_us)
        uses->start_us = timestamp_us;
    uses->timestamp_us = timestamp_us;
    uses->instructions_since = 0;
}

/* Timestamps are sparse, so the time between them is estimated. */
static uint64_t now_us(const struct pf_uses *uses) {
    return uses->timestamp_us + uses->instructions_since / INSTRUCTIONS_PER_US;
}

static struct pf_use *use_of(struct pf_uses *uses, const struct pf_origin *origin, uint64_t line,
                             uint64_t pc, uint64_t is_store) {
    /* Two uses with one hash take the keys that follow it. */
    for (uint64_t key = line ^ (2 * pc + is_store) * PF_GOLDEN;; key++) {
        struct pf_slot *slot = pf_map_at(&uses->numbers, key);
        if (!slot)
            return NULL;
        if (slot->value) {
            struct pf_use *use = (struct pf_use *)uses->rows.items + (slot->value - 1);
            if (use->line == line && use->pc == pc && use->is_store == is_store)
                return use;
            continue;
        }
        struct pf_use *use = pf_list_add(&uses->rows, sizeof *use);
        if (use) {
            *use = (struct pf_use){origin->pid, origin->tid, line,
                                   pc,          is_store,    .first_us = now_us(uses)};
            slot->value = uses->rows.count;
        }
        return use;
    }
}

bool pf_uses_feed(struct pf_uses *uses, const struct pf_record *records, size_t count,
                  const struct pf_origin *origin, unsigned line_bits) {
    const uint64_t within_line = (1ULL << line_bits) - 1;
    const unsigned grain_bits = line_bits > MASK_BITS ? line_bits - MASK_BITS : 0;
    uint64_t pc = origin->pc;
    for (const struct pf_record *record = records; record < records + count; record++) {
        const uint64_t weight = pf_weights[record->type];
        pc = weight & (PF_FETCH | PF_UNFETCHED) ? record->address : pc;
        uses->instructions_since += weight & PF_FETCH;
        if (!(weight & (PF_LOAD | PF_STORE)))
            continue;
        uint64_t address = record->address & origin->space.mask;
        for (uint64_t left = record->size; left;) {
            const uint64_t first = address & within_line;
            const uint64_t last = first + left - 1 < within_line ? first + left - 1 : within_line;
            struct pf_use *use = use_of(uses, origin, address - first, pc, weight == PF_STORE);
            if (!use)
                return false;
            use->count++;
            use->bytes |=
                UINT64_MAX << (first >> grain_bits) & UINT64_MAX >> (63 - (last >> grain_bits));
            use->last_us = now_us(uses);
            address += last - first + 1;
            left -= last - first + 1;
        }
    }
    return true;
}

bool pf_uses_keep(const struct pf_uses *uses, uint64_t least, struct pf_list *kept) {
    const struct pf_use *rows = uses->rows.items;
    struct pf_map totals = {0};
    bool has_memory = true;
    for (size_t i = 0; has_memory && i < uses->rows.count; i++) {
        struct pf_slot *total = pf_map_at(&totals, rows[i].line);
        if (total)
            total->value += rows[i].count;
        has_memory = total;
    }
    for (size_t i = 0; has_memory && i < uses->rows.count; i++) {
        const struct pf_slot *total = pf_map_at(&totals, rows[i].line);
        if (total && total->value < least)
            continue;
        struct pf_use *copy = total ? pf_list_add(kept, sizeof *copy) : NULL;
        if (copy) {
            *copy = rows[i];
            copy->thread_start_us = uses->start_us;
            copy->thread_end_us = now_us(uses);
        }
        has_memory = copy;
    }
    pf_map_free(&totals);
    return has_memory;
}

void pf_uses_free(struct pf_uses *uses) {
    pf_map_free(&uses->numbers);
    pf_list_free(&uses->rows);
}
