/* Runs inside the program's signal handlers. */
#include "sources/probes/trees.h"

#include "base/signal_mask.h"
#include "calls/timing.h"
#include "sampling/threads.h"
#include "sources/probes/stubs.h"
#include "spool/spool.h"

#include <errno.h>

/* They fill whole cache lines, which no other thread writes to. */
enum { RECORDS_AT_ONCE = 8 };

struct pf_probe *pf_probe_records;
PF_THREAD_LOCAL struct pf_tree *pf_own_tree;
PF_THREAD_LOCAL bool pf_is_growing;

static struct pf_tree *new_tree(unsigned nesting) {
    struct pf_tree *tree = pf_allocate(sizeof *tree);
    if (tree) {
        tree->current = &tree->root;
        tree->nesting = nesting;
    }
    return tree;
}

static void add_tree(struct pf_tree *outer) {
    struct pf_timed_thread *timed = pf_timed_thread();
    if (!timed)
        return;
    if (!outer && !timed->probes)
        timed->probes = (struct pf_probes_thread *)new_tree(0);
    if (outer && !outer->inner)
        outer->inner = new_tree(outer->nesting + 1);
    pf_own_tree = (struct pf_tree *)timed->probes;
    const struct pf_sampler *sampler = pf_this_sampler();
    for (struct pf_tree *tree = outer ? outer->inner : pf_own_tree; tree; tree = tree->inner)
        tree->top = outer     ? outer->top
                    : sampler ? sampler->capture.unwinder.bounds.high
                              : UINTPTR_MAX;
}

static void add_node(struct pf_tree *tree, struct pf_node *parent, uint32_t probe) {
    if (!tree->spare_records) {
        tree->fresh_record = pf_spool_try_claim(PF_SECTION_REGION, RECORDS_AT_ONCE);
        tree->spare_records = tree->fresh_record ? RECORDS_AT_ONCE : 0;
    }
    struct pf_node *node = tree->spare_records ? pf_pool_take(&tree->pool, sizeof *node) : NULL;
    tree->is_full = !node;
    if (!node)
        return;
    struct pf_region *record = tree->fresh_record++;
    tree->spare_records--;
    if (parent->record)
        record->parent = (uint32_t)pf_spool_index(PF_SECTION_REGION, parent->record) + 1;
    record->least_ticks = UINT64_MAX;
    record->probe = probe + 1;
    struct pf_node **bucket = pf_bucket(tree, parent, probe);
    *node = (struct pf_node){parent, *bucket, record, .probe = probe, .level = parent->level + 1};
    *bucket = node;
}

void pf_grow(void *data) {
    const struct pf_growth *growth = data;
    const int saved = errno;
    const uint64_t mask = pf_signals_block();
    pf_is_growing = true;
    if (growth->what == PF_GROW_TREE)
        add_tree(growth->tree);
    else if (growth->what == PF_GROW_NODE)
        add_node(growth->tree, growth->parent, growth->probe);
    else
        pf_stubs_disarm(growth->probe);
    pf_is_growing = false;
    pf_signals_restore(mask);
    errno = saved;
}

void pf_read_slow_clock(void *ticks) {
    *(uint64_t *)ticks = pf_now();
}
