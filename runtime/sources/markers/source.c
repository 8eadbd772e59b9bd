/*
 * The markers of include/perflow.h. Each thread has its own tree of regions, so it takes no lock.
 */
#include "base/pool.h"
#include "calls/regions.h"
#include "calls/timing.h"
#include "include/perflow.h"
#include "process/sources.h"
#include "process/state.h"
#include "signals/actions.h"
#include "sources/heap/heap.h"
#include "spool/spool.h"

enum { MOST_DEPTH = 128, LONGEST_NAME = 256, BUCKET_BITS = 10 };

struct node {
    struct node *next; /* in its bucket */
    const struct node *parent;
    uint64_t name; /* its hash */
    struct pf_region *record;
    int64_t growth_before;
};

struct pf_markers_thread {
    struct node *buckets[1U << BUCKET_BITS];
    struct node *open[MOST_DEPTH];
    struct pf_pool pool;
};

/* A pf_markers_thread passes from an ended thread to a new one, but its open regions must not. */
static PF_THREAD_LOCAL struct {
    const struct pf_markers_thread *in;
    unsigned depth;
    unsigned unrecorded; /* regions inside the innermost, which found no room */
} own;

static uint64_t hash_of(const char *name, size_t length) {
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++)
        hash = pf_mix(hash ^ hash >> 32 ^ (unsigned char)name[i]);
    return hash;
}

static struct node *node_of(struct pf_markers_thread *thread, const char *name, size_t length) {
    const struct node *parent = own.depth ? thread->open[own.depth - 1] : NULL;
    const uint64_t hash = hash_of(name, length);
    struct node **bucket = &thread->buckets[pf_mix(hash + (uintptr_t)parent) >> (64 - BUCKET_BITS)];
    for (struct node *node = *bucket; node; node = node->next)
        if (node->name == hash && node->parent == parent)
            return node;
    const int saved = errno;
    struct pf_region *record = pf_spool_claim(PF_SECTION_REGION);
    struct node *node = record ? pf_pool_take(&thread->pool, sizeof *node) : NULL;
    if (node) {
        record->parent =
            parent ? (uint32_t)pf_spool_index(PF_SECTION_REGION, parent->record) + 1 : 0;
        record->least_ticks = UINT64_MAX;
        PF_STORE(record->name, pf_spool_text(name, length));
        *node = (struct node){*bucket, parent, hash, record, 0};
        *bucket = node;
    }
    errno = saved;
    return node;
}

static void begin(struct pf_markers_thread *thread, const char *name, size_t length) {
    struct node *node =
        own.depth < MOST_DEPTH && !own.unrecorded ? node_of(thread, name, length) : NULL;
    if (!node) {
        own.unrecorded++;
        return;
    }
    thread->open[own.depth++] = node;
    node->growth_before = pf_heap_growth;
    node->record->began_ticks = pf_ticks();
}

static void end(struct pf_markers_thread *thread, const char *name, size_t length) {
    const uint64_t now = pf_ticks();
    if (own.unrecorded) {
        own.unrecorded--;
        return;
    }
    const uint64_t hash = hash_of(name, length);
    unsigned found = own.depth;
    while (found && thread->open[found - 1]->name != hash)
        found--;
    while (found && own.depth >= found) {
        const struct node *node = thread->open[--own.depth];
        pf_region_end(node->record, now, pf_heap_growth - node->growth_before);
    }
}

static struct pf_markers_thread *this_thread(void) {
    struct pf_timed_thread *timed = pf_timed_thread();
    if (timed && !timed->markers) {
        const int saved = errno;
        timed->markers = pf_allocate(sizeof *timed->markers);
        errno = saved;
    }
    struct pf_markers_thread *thread = timed ? timed->markers : NULL;
    if (own.in != thread)
        own = (__typeof__(own)){.in = thread};
    return thread;
}

static void mark(int what, const char *name, size_t length) {
    length = pf_min(length, LONGEST_NAME);
    struct pf_markers_thread *thread = length ? this_thread() : NULL;
    if (thread && what == PERFLOW_BEGIN)
        begin(thread, name, length);
    else if (thread && what == PERFLOW_END)
        end(thread, name, length);
    else if (thread && what == PERFLOW_SNAPSHOT)
        pf_heap_snapshot(name, length);
}

static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    (void)spec;
    plan->needs[PF_SECTION_REGION] =
        (struct pf_section_need){sizeof(struct pf_region), .fraction = 64};
    return true;
}

static void start(const struct pf_spec *spec) {
    (void)spec;
    pf_actions_offer(PERFLOW_MARKERS_1, (void (*)(void))mark);
}

const struct pf_source pf_markers_source = {.plan = plan_sections, .start = start};
