#include "spool/layout.h"

#include "base/system.h"
#include "spool/scripts.h"

enum {
    BLOCK = PF_SPOOL_BLOCK,
    EVENTS_OFFSET = 3072,
    MOST_MODULES = 4096,
    SAMPLES_FLOOR = 4, /* a quarter */
};

static void add_own_needs(struct pf_spool_plan *plan) {
    const uint32_t thread =
        sizeof(struct pf_thread_record) + plan->columns * sizeof(struct pf_count);
    const uint32_t sample = sizeof(struct pf_sample) + plan->columns * sizeof(uint64_t);
    const uint32_t module = sizeof(struct pf_module_record);
    struct pf_section_need *needs = plan->needs;
    needs[PF_SECTION_STRINGS] = (struct pf_section_need){1, 8, .most_bytes = 2 << 20};
    needs[PF_SECTION_MODULES] =
        (struct pf_section_need){module, 16, .most_bytes = MOST_MODULES * module};
    needs[PF_SECTION_THREADS] = (struct pf_section_need){thread, .fraction = 32};
    needs[PF_SECTION_STACKS] =
        (struct pf_section_need){sizeof(struct pf_stack_node), .fraction = 16};
    needs[PF_SECTION_SAMPLES] = (struct pf_section_need){sample, .is_stream = true};
    needs[PF_SECTION_ACTIVITY] =
        (struct pf_section_need){sizeof(struct pf_activity), .fraction = 64};
    needs[PF_SECTION_WALL] = (struct pf_section_need){sizeof(struct pf_wall), .fraction = 32};
    needs[PF_SECTION_CODES] = (struct pf_section_need){
        PF_CODE_UNIT, 16, .most_bytes = PF_CODE_UNIT << (PF_ADDRESS_BITS - PF_INSTRUCTION_BITS)};
    needs[PF_SECTION_INTERPRETER] =
        (struct pf_section_need){sizeof(struct pf_interpreter), .fraction = 512};
    needs[PF_SECTION_FOOTPRINT] =
        (struct pf_section_need){sizeof(struct pf_footprint), 128, .most_bytes = 96 << 10};
}

static uint64_t wanted_blocks(struct pf_section_need need, uint64_t size) {
    if (!need.fraction)
        return 0;
    const uint64_t bytes = size / need.fraction;
    if (need.is_all_or_none)
        return need.most_bytes <= bytes ? (need.most_bytes + BLOCK - 1) / BLOCK : 0;
    return pf_max(1, pf_min(bytes, need.most_bytes ?: UINT64_MAX) / BLOCK);
}

/* The samples need the sections before theirs, so those never shrink for a source's sake. */
static bool may_shrink(const struct pf_spool_plan *plan, unsigned kind) {
    return kind > PF_SECTION_SAMPLES && !plan->needs[kind].is_all_or_none;
}

/*
 * Where the sections would eat into the samples' floor, each gives up the same share of its size.
 */
static void keep_floor(const struct pf_spool_plan *plan, uint64_t *blocks, uint64_t all_blocks) {
    uint64_t fixed = 1 + (all_blocks + SAMPLES_FLOOR - 1) / SAMPLES_FLOOR;
    uint64_t flexible = 0;
    for (unsigned kind = 1; kind <= PF_MAX_SECTIONS; kind++) {
        const uint64_t kept = may_shrink(plan, kind) ? pf_min(blocks[kind], 1) : blocks[kind];
        fixed += kept;
        flexible += blocks[kind] - kept;
    }
    const uint64_t room = all_blocks - pf_min(fixed, all_blocks);
    for (unsigned kind = 1; flexible > room && kind <= PF_MAX_SECTIONS; kind++)
        if (may_shrink(plan, kind) && blocks[kind])
            blocks[kind] = 1 + (blocks[kind] - 1) * room / flexible;
}

static struct pf_section section(unsigned kind, uint32_t record_size, uint64_t from, uint64_t to) {
    return (struct pf_section){kind, record_size, from, to - from, 0, 0};
}

void pf_spool_lay_out(struct pf_spool_plan *plan, uint64_t size, struct pf_section *directory) {
    uint64_t blocks[PF_MAX_SECTIONS + 1];
    add_own_needs(plan);
    for (unsigned kind = 0; kind <= PF_MAX_SECTIONS; kind++)
        blocks[kind] = wanted_blocks(plan->needs[kind], size);
    keep_floor(plan, blocks, size / BLOCK);

    directory[PF_SECTION_PROCESS - 1] =
        section(PF_SECTION_PROCESS, sizeof(struct pf_process), PF_FACTS_OFFSET, EVENTS_OFFSET);
    directory[PF_SECTION_EVENTS - 1] =
        section(PF_SECTION_EVENTS, sizeof(struct pf_event_record), EVENTS_OFFSET, BLOCK);
    /* With very many sources in a very small spool, the last ones get nothing. */
    const uint64_t limit = (size - size / SAMPLES_FLOOR) / BLOCK * BLOCK;
    uint64_t offset = BLOCK;
    for (unsigned kind = PF_SECTION_STRINGS; kind <= PF_MAX_SECTIONS; kind++) {
        const uint64_t wanted_end = offset + blocks[kind] * BLOCK;
        const uint64_t end = wanted_end <= limit ? wanted_end : offset;
        directory[kind - 1] = section(kind, plan->needs[kind].record_size, offset, end);
        offset = end;
    }
    directory[PF_SECTION_SAMPLES - 1] =
        section(PF_SECTION_SAMPLES, plan->needs[PF_SECTION_SAMPLES].record_size, offset, size);
}
