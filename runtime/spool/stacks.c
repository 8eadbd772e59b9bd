/* Runs in a signal handler. */
#include "spool/stacks.h"

#include "base/system.h"
#include "spool/spool.h"

#include <string.h>

enum { BUCKET_BITS = 15, SPREAD_BITS = 10, LONGEST_CHAIN = 1024, RATIONED_PARTS = 32, RATION = 4 };

static uint32_t buckets[1U << BUCKET_BITS];
static bool dirty;

/*
 * How many nodes a path may add. The table never fills: once half of it is used, a path adds a few
 * by chance, and each further part halves that chance. So one that comes often gets in, however
 * late in the run. A node that is missed again and again doubles its chance every second time.
 */
static unsigned ration_of(struct pf_path_memo *memo, uint32_t parent, uint64_t frame) {
    const uint64_t capacity = pf_max(1, pf_spool_capacity(PF_SECTION_STACKS));
    const uint64_t parts = pf_spool_count(PF_SECTION_STACKS) * 2 * RATIONED_PARTS / capacity;
    if (parts < RATIONED_PARTS)
        return PF_MAX_PATH;
    const uint64_t missed = pf_mix(frame) + parent;
    memo->repeats = missed == memo->missed ? memo->repeats + 1 : 0;
    memo->missed = missed;
    memo->chance = pf_mix(memo->chance + parts) ^ memo->chance >> 32;
    const uint64_t halvings = pf_min(parts - RATIONED_PARTS, RATIONED_PARTS);
    return memo->chance >> (63 - halvings + pf_min(halvings, memo->repeats / 2)) ? 0 : RATION;
}

/* Two threads may each add the same node. That only costs room: readers merge equal paths. */
static uint32_t child_of(struct pf_stack_node *nodes, uint32_t parent, uint64_t frame,
                         unsigned *ration) {
    /* A path's nodes are mostly made together, so this keeps its buckets on few pages. */
    uint32_t *bucket =
        &buckets[(parent + (pf_mix(frame) >> (64 - SPREAD_BITS))) % (1U << BUCKET_BITS)];
    uint32_t head = PF_LOAD(*bucket);
    const uint64_t count = pf_spool_count(PF_SECTION_STACKS);
    uint32_t link = head;
    for (int step = 0; link && link <= count && step < LONGEST_CHAIN; step++) {
        if (nodes[link - 1].frame == frame && nodes[link - 1].parent == parent)
            return link;
        link = nodes[link - 1].next;
    }

    struct pf_stack_node *node = *ration ? pf_spool_claim(PF_SECTION_STACKS) : NULL;
    if (!node)
        return 0;
    --*ration;
    uint32_t number = (uint32_t)(node - nodes) + 1;
    node->frame = frame;
    node->parent = parent;
    PF_STORE(dirty, true);
    do
        node->next = head;
    while (!PF_SWAP_IF(*bucket, head, number));
    return number;
}

PF_HOT bool pf_stacks_intern(struct pf_path_memo *memo, const uint64_t *callers, unsigned depth,
                             uint32_t *node) {
    unsigned level = 0;
    while (level < depth && level < memo->depth &&
           memo->steps[level].frame == callers[depth - 1 - level])
        level++;
    *node = level ? memo->steps[level - 1].node : 0;
    if (level == depth)
        return true;

    struct pf_stack_node *nodes = pf_spool_record(PF_SECTION_STACKS, 0);
    unsigned ration = 0;
    for (bool has_missed = false; level < depth; level++) {
        uint64_t frame = callers[depth - 1 - level];
        uint32_t child = child_of(nodes, *node, frame, &ration);
        if (!child && !has_missed) {
            has_missed = true;
            ration = ration_of(memo, *node, frame);
            child = child_of(nodes, *node, frame, &ration);
        }
        if (!child)
            break;
        memo->steps[level].frame = frame;
        memo->steps[level].node = *node = child;
    }
    memo->depth = level;
    return level == depth;
}

void pf_stacks_forget(void) {
    if (dirty)
        memset(buckets, 0, sizeof buckets);
    dirty = false;
}
