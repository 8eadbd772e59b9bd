/*
 * Each thread's tree of calls. The path from its current node to its root is the thread's stack of
 * open calls. These functions are the probes' rare work, and need pf_with_vectors_saved.
 */
#pragma once

#include "base/pool.h"
#include "sources/probes/records.h"

enum { PF_TREE_DEPTH = 128, PF_TREE_NESTING = 4, PF_TREE_BUCKET_BITS = 13 };

struct pf_node {
    struct pf_node *parent;
    struct pf_node *next; /* in its bucket */
    struct pf_region *record;
    uint64_t depth; /* in the stack, of its open call */
    int64_t growth_before;
    uint32_t probe, level;
};

struct pf_tree {
    struct pf_node *current;
    uint64_t busy; /* the depth of a probe that is under way, or 0 */
    /* Depths count down from here, and wrap: a stack above it is deeper than the thread's own. */
    uintptr_t top;
    struct pf_tree *inner; /* for a signal handler that interrupts a probe */
    unsigned nesting, spare_records;
    bool is_full;
    struct pf_region *fresh_record;
    struct pf_pool pool;
    struct pf_node root;
    struct pf_node *buckets[1U << PF_TREE_BUCKET_BITS];
};

/* One for each probe of the plan. NULL while nothing is recorded. */
extern PF_HIDDEN struct pf_probe *pf_probe_records;
extern PF_THREAD_LOCAL struct pf_tree *pf_own_tree;
/* What the runtime calls meanwhile may be a function of the program's, and is not its call. */
extern PF_THREAD_LOCAL bool pf_is_growing;

PF_INLINE struct pf_node **pf_bucket(struct pf_tree *tree, const struct pf_node *parent,
                                     uint32_t probe) {
    return &tree->buckets[pf_mix((uintptr_t)parent << 20 | probe) >> (64 - PF_TREE_BUCKET_BITS)];
}

struct pf_growth {
    enum { PF_GROW_TREE, PF_GROW_NODE, PF_GROW_COVERAGE } what;
    struct pf_tree *tree; /* a new tree is this one's inner, or else the thread's own */
    struct pf_node *parent;
    uint32_t probe;
};

/* Takes a pf_growth. Where there is no room, it adds nothing. */
void pf_grow(void *growth);

/* Reads the clock into a uint64_t, where a tick is a nanosecond. */
void pf_read_slow_clock(void *ticks);
