/* What libperflow_heap.so, which holds only wrappers, asks of the runtime. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PF_HEAP_HOOKS_VERSION = 2,
    /*
     * A block of this size is always recorded, and smaller ones once in so many bytes. A site of
     * 100 MB is then within 10 % by four standard errors.
     */
    PF_HEAP_INTERVAL = 64 * 1024,
};

/* The chains of recorded blocks. Neighbours in memory are neighbours here, and so in the cache. */
struct pf_heap_buckets {
    struct pf_block **heads;
    uintptr_t mask;
    unsigned shift;
};

static inline struct pf_block **pf_heap_bucket(const struct pf_heap_buckets *buckets,
                                               uintptr_t address) {
    return &buckets->heads[((address >> buckets->shift) + (address >> 26) * 40503) & buckets->mask];
}

struct pf_heap_hooks {
    unsigned version;
    struct pf_heap_buckets buckets;
    /* `left` is the thread's bytes to its next sample, less this block if it is a small one. */
    void (*allocated)(void *block, size_t size, int64_t *left);
    /* Before the allocator has it back, and only if its bucket is not empty. */
    void (*freed)(void *block);
    void (*mapped)(void *start, size_t size);
    /* Returns whether any of it was recorded. */
    bool (*unmapped)(void *start, size_t size);
    /* Address space with no access counts from when a part of it is made writable. */
    void (*reserved)(void *start, size_t size);
    void (*committed)(void *start, size_t size);
};

/* NULL if the heap is not to be recorded. */
const struct pf_heap_hooks *perflow_heap_hooks(void);
