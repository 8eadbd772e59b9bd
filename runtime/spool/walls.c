/* Runs in a signal handler. */
#include "spool/walls.h"

#include "base/system.h"
#include "spool/spool.h"

#include <string.h>

enum { BUCKET_BITS = 12 };

static uint32_t buckets[1U << BUCKET_BITS];
static bool dirty;

struct pf_wall *pf_wall_total(struct pf_wall key) {
    const uint64_t hash = pf_mix(pf_mix(key.leaf) ^ key.caller ^ (uint64_t)key.thread << 32);
    uint32_t *bucket = &buckets[hash >> (64 - BUCKET_BITS)];
    struct pf_wall *totals = pf_spool_record(PF_SECTION_WALL, 0);
    uint32_t head = PF_LOAD(*bucket);
    for (uint32_t link = head; link; link = pf_spool_link(link, totals[link - 1].next)) {
        struct pf_wall *total = &totals[link - 1];
        if (total->leaf == key.leaf && total->caller == key.caller && total->thread == key.thread &&
            total->kind == key.kind && total->status == key.status)
            return total;
    }
    struct pf_wall *total = pf_spool_claim(PF_SECTION_WALL);
    if (!total)
        return NULL;
    *total = key;
    PF_STORE(dirty, true);
    do
        total->next = head;
    while (!PF_SWAP_IF(*bucket, head, (uint32_t)(total - totals) + 1));
    return total;
}

void pf_walls_forget(void) {
    if (dirty)
        memset(buckets, 0, sizeof buckets);
    dirty = false;
}
