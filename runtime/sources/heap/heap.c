/*
 * Decides which blocks to record, and keeps their books under one lock. Stacks are walked outside
 * it. Finding a block's owner is safe in a signal handler, after pf_heap_try_lock.
 */
#include "sources/heap/heap.h"

#include "base/libc.h"
#include "process/state.h"
#include "process/ticks.h"
#include "sources/heap/accesses.h"
#include "sources/heap/blocks.h"
#include "sources/heap/callers.h"
#include "sources/heap/ranges.h"
#include "spool/spool.h"

#include <errno.h>

enum { LEAST_OWNER_BYTES = 4096 };

static enum pf_heap_mode wanted, mode;
static bool finds_owners, lock;
static struct pf_ranges mappings, reservations, owners;

PF_THREAD_LOCAL int64_t pf_heap_growth;
/* What is allocated meanwhile is PerFlow's own, or a signal handler's, and is passed over. */
static PF_THREAD_LOCAL bool is_inside, holds_lock;
static PF_THREAD_LOCAL uint64_t chance;

bool pf_heap_try_lock(void) {
    if (holds_lock)
        return false;
    holds_lock = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    pf_lock(&lock);
    return true;
}

void pf_heap_unlock(void) {
    PF_UNLOCK(lock);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    holds_lock = false;
}

static bool enter(void) {
    if (is_inside || holds_lock || !mode)
        return false;
    is_inside = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

static void leave(int saved_errno) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    is_inside = false;
    errno = saved_errno;
}

static int64_t random_bytes(void) {
    chance = pf_mix(chance) + 1;
    return (int64_t)((chance >> 32) % PF_HEAP_INTERVAL);
}

/*
 * Samples fall on the stream of a thread's small allocations, at random gaps of PF_HEAP_INTERVAL on
 * average. Each that falls in a block counts as that many bytes, which makes the sum unbiased.
 */
static uint64_t sampled_bytes(size_t size, int64_t *left) {
    if (!chance) {
        chance = pf_now() ^ (uintptr_t)left;
        *left = 1 + random_bytes() - (int64_t)size;
    }
    uint64_t bytes = 0;
    for (*left = *left > -(int64_t)size ? *left : 1 - (int64_t)size; *left <= 0;
         *left += PF_HEAP_INTERVAL / 2 + random_bytes())
        bytes += PF_HEAP_INTERVAL;
    return bytes;
}

static void release(const struct pf_holding *holding, uint64_t now_ticks) {
    pf_sites_remove(holding, now_ticks);
    pf_heap_growth -= (int64_t)holding->bytes;
}

static void forget_block(uintptr_t address, uint64_t now_ticks) {
    struct pf_holding holding;
    if (!pf_blocks_take(address, &holding))
        return;
    release(&holding, now_ticks);
    struct pf_range *owner = finds_owners ? pf_ranges_find(&owners, address, address + 1) : NULL;
    if (owner)
        pf_ranges_remove(&owners, owner);
}

static void hold(const struct pf_holding *holding, bool has_room) {
    if (has_room) {
        pf_sites_add(holding);
        pf_heap_growth += (int64_t)holding->bytes;
    } else {
        pf_spool_process()->untracked_requests++;
    }
}

static void allocated(void *block, size_t size, int64_t *left) {
    const uintptr_t address = (uintptr_t)block;
    const bool is_exact = mode == PF_HEAP_EXACT || size >= PF_HEAP_INTERVAL;
    const uint64_t bytes = is_exact ? size : size ? sampled_bytes(size, left) : 0;
    if (mode == PF_HEAP_EXACT)
        *left = 0;
    if ((!is_exact && !bytes) || !enter())
        return;
    const int saved = errno;
    const uint32_t path = pf_heap_callers();
    struct pf_holding holding = {NULL, bytes, pf_ticks(),
                                 is_exact ? 1 : (float)bytes / (float)size};
    pf_heap_try_lock();
    forget_block(address, holding.born_ticks); /* if it was freed by a call that is not wrapped */
    holding.site = pf_site_of(path, false);
    hold(&holding, pf_blocks_put(address, &holding));
    if (finds_owners && is_exact && size >= LEAST_OWNER_BYTES &&
        !pf_ranges_find(&owners, address, address + size))
        pf_ranges_add(&owners, &(struct pf_range){address, address + size, holding});
    pf_heap_unlock();
    leave(saved);
}

static void freed(void *block) {
    if (!pf_blocks_may_hold((uintptr_t)block) || !enter())
        return;
    const int saved = errno;
    if (finds_owners)
        pf_accesses_drain_own();
    const uint64_t now_ticks = pf_ticks();
    pf_heap_try_lock();
    forget_block((uintptr_t)block, now_ticks);
    pf_heap_unlock();
    leave(saved);
}

static uintptr_t end_of(const void *start, size_t size) {
    const uintptr_t page = pf_page_bytes();
    return ((uintptr_t)start + size + page - 1) & -page;
}

/* What is left of a mapping on either side stays, as one block. */
static bool forget_mappings(uintptr_t start, uintptr_t end) {
    bool has_found = false;
    for (struct pf_range *found; start < end && (found = pf_ranges_find(&mappings, start, end));) {
        const struct pf_range whole = *found;
        struct pf_holding gone = whole.holding;
        pf_ranges_remove(&mappings, found);
        const uintptr_t sides[2][2] = {{whole.start, start}, {end, whole.end}};
        for (unsigned i = 0; i < 2; i++) {
            struct pf_range rest = {sides[i][0], sides[i][1], gone};
            rest.holding.bytes = rest.end - rest.start;
            if (rest.start < rest.end && pf_ranges_add(&mappings, &rest)) {
                gone.bytes -= rest.holding.bytes;
                gone.blocks = 0;
            }
        }
        release(&gone, pf_ticks());
        has_found = true;
    }
    return has_found;
}

/* Takes out of the reservations their first stretch that is in `span`. It is empty if none is. */
static struct pf_span take_reserved(struct pf_span span) {
    struct pf_range *found = pf_ranges_find(&reservations, span.start, span.end);
    if (!found)
        return (struct pf_span){0};
    const struct pf_span whole = {found->start, found->end};
    const struct pf_span part = pf_span_overlap(whole, span);
    pf_ranges_remove(&reservations, found);
    if (whole.start < part.start)
        pf_ranges_add(&reservations, &(struct pf_range){.start = whole.start, .end = part.start});
    if (part.end < whole.end)
        pf_ranges_add(&reservations, &(struct pf_range){.start = part.end, .end = whole.end});
    return part;
}

static void forget_reservations(uintptr_t start, uintptr_t end) {
    while (start < end && take_reserved((struct pf_span){start, end}).end)
        ;
}

static void mapped(void *start, size_t size) {
    if (!enter())
        return;
    const int saved = errno;
    const uint32_t path = pf_heap_callers();
    struct pf_range range = {.start = (uintptr_t)start, .end = end_of(start, size)};
    pf_heap_try_lock();
    forget_mappings(range.start, range.end);
    forget_reservations(range.start, range.end);
    range.holding =
        (struct pf_holding){pf_site_of(path, true), range.end - range.start, pf_ticks(), 1};
    hold(&range.holding, pf_ranges_add(&mappings, &range));
    pf_heap_unlock();
    leave(saved);
}

static bool unmapped(void *start, size_t size) {
    if (!enter())
        return false;
    const int saved = errno;
    if (finds_owners)
        pf_accesses_drain_own();
    pf_heap_try_lock();
    const bool has_found = forget_mappings((uintptr_t)start, end_of(start, size));
    forget_reservations((uintptr_t)start, end_of(start, size));
    pf_heap_unlock();
    leave(saved);
    return has_found;
}

static void reserved(void *start, size_t size) {
    if (!enter())
        return;
    const int saved = errno;
    const struct pf_range range = {.start = (uintptr_t)start, .end = end_of(start, size)};
    pf_heap_try_lock();
    forget_reservations(range.start, range.end);
    pf_ranges_add(&reservations, &range);
    pf_heap_unlock();
    leave(saved);
}

static void committed(void *start, size_t size) {
    const struct pf_span span = {(uintptr_t)start, end_of(start, size)};
    for (struct pf_span part = span; part.start < part.end && enter();) {
        const int saved = errno;
        pf_heap_try_lock();
        part = take_reserved(span);
        pf_heap_unlock();
        leave(saved);
        if (part.end)
            mapped((void *)part.start, part.end - part.start);
    }
}

uint32_t pf_heap_owner_of(uintptr_t address) {
    const struct pf_range *range = pf_ranges_find(&owners, address, address + 1);
    range = range ? range : pf_ranges_find(&mappings, address, address + 1);
    return range ? range->holding.site->path : 0;
}

void pf_heap_snapshot(const char *name, size_t length) {
    if (!enter())
        return;
    const int saved = errno;
    pf_heap_try_lock();
    pf_sites_snapshot(name, length);
    pf_heap_unlock();
    leave(saved);
}

static const struct pf_heap_buckets *begin(void) {
    const struct pf_heap_buckets *buckets = pf_blocks_begin(wanted == PF_HEAP_EXACT);
    mappings.count = reservations.count = owners.count = 0;
    pf_ticks_choose();
    mode = buckets && pf_sites_begin() ? wanted : PF_HEAP_OFF;
    pf_spool_process()->heap_mode = mode;
    return mode ? buckets : NULL;
}

void pf_heap_configure(enum pf_heap_mode asked, bool with_owners) {
    wanted = asked;
    finds_owners = with_owners;
}

void pf_heap_stop(void) {
    mode = PF_HEAP_OFF;
}

void pf_heap_before_fork(void) {
    is_inside = true;
}

void pf_heap_in_parent(void) {
    is_inside = false;
}

void pf_heap_in_child(bool is_profiled) {
    lock = is_inside = holds_lock = false;
    mode = is_profiled ? mode : PF_HEAP_OFF;
    if (mode)
        begin();
}

PF_EXPORT const struct pf_heap_hooks *perflow_heap_hooks(void) {
    static struct pf_heap_hooks hooks = {
        PF_HEAP_HOOKS_VERSION, {0}, allocated, freed, mapped, unmapped, reserved, committed};
    pf_start();
    const struct pf_heap_buckets *buckets = wanted && pf_records_calls ? begin() : NULL;
    if (buckets)
        hooks.buckets = *buckets;
    return buckets ? &hooks : NULL;
}
