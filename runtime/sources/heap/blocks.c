#include "sources/heap/blocks.h"

#include "base/pool.h"

struct pf_block {
    struct pf_block *next;
    uintptr_t address;
    struct pf_holding holding;
};

/* A pool holds 5 million blocks. */
enum { POOLS = 256 };

static struct pf_heap_buckets buckets;
static struct pf_pool pools[POOLS];
static unsigned pool;

const struct pf_heap_buckets *pf_blocks_begin(bool is_dense) {
    for (unsigned bits = is_dense ? 23 : 20; !buckets.heads && bits >= 12; bits -= 4) {
        buckets = (struct pf_heap_buckets){(struct pf_block **)pf_allocate(sizeof(void *) << bits),
                                           (1UL << bits) - 1, is_dense ? 5 : 8};
    }
    if (!buckets.heads)
        return NULL;
    /* In a forked child. The parent's blocks are left where they are, and cost it nothing. */
    pf_syscall(madvise, buckets.heads, (buckets.mask + 1) * sizeof(void *), MADV_DONTNEED);
    for (; pool > 0; pool--)
        pools[pool] = (struct pf_pool){0};
    pools[0] = (struct pf_pool){0};
    return &buckets;
}

bool pf_blocks_may_hold(uintptr_t address) {
    struct pf_block **bucket = pf_heap_bucket(&buckets, address);
    const struct pf_block *head = PF_LOAD(*bucket);
    return head &&
           (PF_LOAD(head->address) == address || PF_LOAD(head->next) || PF_LOAD(*bucket) != head);
}

bool pf_blocks_put(uintptr_t address, const struct pf_holding *holding) {
    struct pf_block *block = pf_pool_take(&pools[pool], sizeof *block);
    if (!block && pools[pool].chunks == PF_POOL_CHUNKS && pool + 1 < POOLS)
        block = pf_pool_take(&pools[++pool], sizeof *block);
    if (!block)
        return false;
    struct pf_block **bucket = pf_heap_bucket(&buckets, address);
    *block = (struct pf_block){*bucket, address, *holding};
    PF_STORE(*bucket, block);
    return true;
}

bool pf_blocks_take(uintptr_t address, struct pf_holding *holding) {
    struct pf_block **link = pf_heap_bucket(&buckets, address);
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    struct pf_block *block = *link;
    if (!block)
        return false;
    *holding = block->holding;
    PF_STORE(*link, block->next);
    pf_pool_return(&pools[pool], block);
    return true;
}
