/*
 * Runs in every instrumented call, and inside the program's signal handlers. It is compiled to use
 * general registers only, and may call other files only through pf_with_vectors_saved.
 */
#include "sources/probes/calls.h"

#include "calls/regions.h"
#include "process/ticks.h"
#include "sources/heap/heap.h"
#include "sources/probes/thunks.h"
#include "sources/probes/trees.h"

// NOLINTBEGIN(clang-diagnostic-excessive-regsave): the build has the flag that it asks for

#define RARE PF_SAVES_ALL __attribute__((noinline, cold))

/* What an x86-64 call pushes. After it has returned, the stack pointer is that much higher. */
#ifdef __x86_64__
enum { RETURN_ADDRESS = 8 };
#else
enum { RETURN_ADDRESS = 0 };
#endif

RARE static uint64_t slow_ticks(void) {
    uint64_t ticks = 0;
    pf_with_vectors_saved(pf_read_slow_clock, &ticks);
    return ticks;
}

PF_INLINE uint64_t ticks_now(void) {
    return PF_UNLIKELY(!pf_ticks_are_counted) ? slow_ticks() : pf_counter();
}

RARE static struct pf_tree *find_tree(uintptr_t sp) {
    if (!pf_probe_records || pf_is_growing)
        return NULL;
    if (!pf_own_tree)
        pf_with_vectors_saved(pf_grow, &(struct pf_growth){.what = PF_GROW_TREE});
    struct pf_tree *tree = pf_own_tree;
    /* A busy tree is free again if the handler has jumped out of the probe that it interrupted. */
    for (; tree && tree->busy && tree->top - sp > tree->busy; tree = tree->inner)
        if (!tree->inner && tree->nesting < PF_TREE_NESTING)
            pf_with_vectors_saved(pf_grow, &(struct pf_growth){PF_GROW_TREE, tree, NULL, 0});
    return tree;
}

PF_INLINE struct pf_tree *hold_tree(uintptr_t sp) {
    struct pf_tree *tree = pf_own_tree;
    if (PF_UNLIKELY(!tree || tree->busy)) {
        tree = find_tree(sp);
        if (!tree)
            return NULL;
    }
    tree->busy = tree->top - sp;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return tree;
}

PF_INLINE void release_tree(struct pf_tree *tree) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    tree->busy = 0;
}

PF_INLINE struct pf_node *search(struct pf_tree *tree, struct pf_node *parent, uint32_t probe) {
    struct pf_node *node = *pf_bucket(tree, parent, probe);
    while (node && PF_UNLIKELY(node->probe != probe || node->parent != parent))
        node = node->next;
    return node;
}

/* A call that gets no node is still counted. */
RARE static struct pf_node *add_child(struct pf_tree *tree, struct pf_node *parent,
                                      uint32_t probe) {
    if (tree && !tree->is_full && parent->level < PF_TREE_DEPTH)
        pf_with_vectors_saved(pf_grow, &(struct pf_growth){PF_GROW_NODE, tree, parent, probe});
    struct pf_node *node = tree ? search(tree, parent, probe) : NULL;
    if (!node && pf_probe_records && !pf_is_growing)
        __atomic_fetch_add(&pf_probe_records[probe].untimed, 1, __ATOMIC_RELAXED);
    return node;
}

PF_INLINE struct pf_node *child_of(struct pf_tree *tree, struct pf_node *parent, uint32_t probe) {
    struct pf_node *node = search(tree, parent, probe);
    return PF_UNLIKELY(!node) ? add_child(tree, parent, probe) : node;
}

PF_INLINE bool is_over(const struct pf_node *node, uint64_t depth) {
    return node->depth >= depth && node->parent;
}

PF_INLINE void end_call(struct pf_tree *tree, uint64_t now) {
    const struct pf_node *node = tree->current;
    tree->current = node->parent;
    pf_region_end(node->record, now, pf_heap_growth - node->growth_before);
}

RARE static void end_abandoned_calls(struct pf_tree *tree, uint64_t depth) {
    const uint64_t now = ticks_now();
    while (is_over(tree->current, depth))
        end_call(tree, now);
}

PF_SAVES_ALL void pf_probe_enter(uintptr_t sp, uint32_t probe) {
    struct pf_tree *tree = hold_tree(sp);
    if (PF_UNLIKELY(!tree)) {
        add_child(NULL, NULL, probe);
        return;
    }
    const uint64_t depth = tree->top - sp;
    if (PF_UNLIKELY(tree->current->depth >= depth))
        end_abandoned_calls(tree, depth);
    struct pf_node *node = child_of(tree, tree->current, probe);
    if (node) {
        node->depth = depth;
        node->growth_before = pf_heap_growth;
        node->record->began_ticks = ticks_now();
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        tree->current = node;
    }
    release_tree(tree);
}

PF_SAVES_ALL void pf_probe_exit(uintptr_t sp) {
    struct pf_tree *tree = hold_tree(sp);
    if (PF_UNLIKELY(!tree))
        return;
    const uint64_t depth = tree->top - sp;
    if (is_over(tree->current, depth)) {
        if (PF_UNLIKELY(is_over(tree->current->parent, depth)))
            end_abandoned_calls(tree, depth);
        else
            end_call(tree, ticks_now());
    }
    release_tree(tree);
}

PF_SAVES_ALL void pf_probe_resume(uintptr_t sp) {
    pf_probe_exit(sp - RETURN_ADDRESS);
}

PF_SAVES_ALL void pf_probe_iterate(uintptr_t sp, uint32_t probe) {
    struct pf_tree *tree = hold_tree(sp);
    if (PF_UNLIKELY(!tree)) {
        add_child(NULL, NULL, probe);
        return;
    }
    const struct pf_node *node = child_of(tree, &tree->root, probe);
    if (node)
        node->record->calls++;
    release_tree(tree);
}

PF_SAVES_ALL void pf_probe_cover(uintptr_t sp, uint32_t probe) {
    (void)sp;
    if (pf_is_growing)
        return;
    if (pf_probe_records)
        pf_probe_records[probe].ran = true;
    pf_with_vectors_saved(pf_grow, &(struct pf_growth){PF_GROW_COVERAGE, NULL, NULL, probe});
}

void pf_probes_end_thread(void) {
    for (struct pf_tree *tree = pf_own_tree; tree; tree = tree->inner) {
        tree->busy = 1;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        end_abandoned_calls(tree, 0);
        release_tree(tree);
    }
    pf_own_tree = NULL;
}

// NOLINTEND(clang-diagnostic-excessive-regsave)
