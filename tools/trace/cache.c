#include "trace/cache.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum { SPINS = 200, FIRST_SITES = 256 };

bool pf_cache_create(struct pf_cache *cache, struct pf_geometry geometry, bool is_shared) {
    cache->geometry = geometry;
    cache->lines = calloc(geometry.sets * geometry.ways, sizeof *cache->lines);
    cache->locks = is_shared ? calloc(geometry.sets, sizeof *cache->locks) : NULL;
    return cache->lines && (cache->locks || !is_shared);
}

static inline uint64_t set_of(const struct pf_cache *cache, uint64_t line) {
    uint64_t sets = cache->geometry.sets;
    return sets & (sets - 1) ? line % sets : line & (sets - 1);
}

/* It is held for nanoseconds, unless the host has preempted its holder. */
static inline void lock(const struct pf_cache *cache, uint64_t set) {
    if (!cache->locks)
        return;
    for (int spins = 0; atomic_exchange_explicit(&cache->locks[set], true, memory_order_acquire);)
        if (spins++ >= SPINS)
            sched_yield();
}

static inline void unlock(const struct pf_cache *cache, uint64_t set) {
    if (cache->locks)
        atomic_store_explicit(&cache->locks[set], false, memory_order_release);
}

/* Moves the line to the front of its set. True if it was there. */
static inline bool touch(const struct pf_cache *cache, uint64_t set, uint64_t name) {
    uint64_t ways = cache->geometry.ways, *lines = cache->lines + set * ways, carried = name;
    for (uint64_t way = 0; way < ways; way++) {
        uint64_t found = lines[way];
        lines[way] = carried;
        if (found == name)
            return true;
        carried = found;
    }
    return false;
}

static struct pf_site *site_of(struct pf_caches *caches, const struct pf_accessor *accessor,
                               uint64_t pc) {
    size_t count = caches->site_numbers.count;
    if (count == caches->site_room) {
        size_t room = FIRST_SITES + 2 * count;
        struct pf_site *grown = realloc(caches->sites, room * sizeof *grown);
        if (!grown)
            return NULL;
        caches->sites = grown;
        caches->site_room = room;
    }
    struct pf_slot *slot = pf_map_at(&caches->site_numbers, pc ^ accessor->space.salt);
    if (slot && !slot->value) {
        caches->sites[count] = (struct pf_site){.pid = accessor->pid, .address = pc};
        slot->value = count + 1;
    }
    return slot ? &caches->sites[slot->value - 1] : NULL;
}

/* An access of several lines is one miss at a level if any of them misses there. */
static __attribute__((noinline)) bool access_lines(struct pf_caches *caches, uint64_t weight,
                                                   uint64_t line, uint64_t last_line,
                                                   const struct pf_accessor *accessor,
                                                   uint64_t pc) {
    const struct pf_cache *first = weight & (PF_FETCH | PF_OF_CODE) ? &caches->code : &caches->data;
    bool missed_first = false, missed_last = false;
    for (; line <= last_line; line++) {
        uint64_t name = line ^ accessor->space.salt;
        if (touch(first, set_of(first, line), name))
            continue;
        missed_first = true;
        uint64_t set = set_of(caches->last, line);
        lock(caches->last, set);
        missed_last |= !touch(caches->last, set, name);
        unlock(caches->last, set);
    }
    if (!missed_first || weight & PF_PREFETCH)
        return true;
    struct pf_site *site = site_of(caches, accessor, pc);
    if (!site)
        return false;
    enum pf_purpose purpose = weight & PF_LOAD    ? PF_FOR_LOAD
                              : weight & PF_STORE ? PF_FOR_STORE
                                                  : PF_FOR_FETCH;
    struct pf_misses *tallies[] = {&site->misses, &caches->misses, accessor->misses};
    for (size_t i = 0; i < sizeof tallies / sizeof *tallies; i++) {
        tallies[i]->first[purpose]++;
        tallies[i]->last[purpose] += missed_last;
    }
    return true;
}

bool pf_caches_feed(struct pf_caches *caches, const struct pf_record *records, size_t count,
                    const struct pf_accessor *accessor) {
    const struct pf_space space = accessor->space;
    const struct pf_cache levels[] = {caches->data, caches->code};
    const unsigned line_bits = caches->line_bits;
    const uint64_t within_line = (1ULL << line_bits) - 1;
    uint64_t pc = accessor->pc;
    for (const struct pf_record *record = records; record < records + count; record++) {
        uint64_t weight = pf_weights[record->type], address = record->address & space.mask;
        pc = weight & (PF_FETCH | PF_UNFETCHED) ? record->address : pc;
        if (!(weight & PF_ACCESS))
            continue;
        const struct pf_cache *first = &levels[(weight & (PF_FETCH | PF_OF_CODE)) != 0];
        uint64_t line = address >> line_bits;
        uint64_t more_lines = ((address & within_line) + record->size - 1) >> line_bits;
        uint64_t latest = first->lines[set_of(first, line) * first->geometry.ways];
        if (((latest ^ line ^ space.salt) | more_lines) &&
            !access_lines(caches, weight, line, line + more_lines, accessor, pc))
            return false;
    }
    return true;
}

static void flush(const struct pf_cache *cache, uint64_t first, uint64_t count, uint64_t salt) {
    uint64_t ways = cache->geometry.ways;
    for (uint64_t i = 0; i < count && i < cache->geometry.sets; i++) {
        uint64_t set = set_of(cache, first + i), *lines = cache->lines + set * ways, kept = 0;
        lock(cache, set);
        for (uint64_t way = 0; way < ways; way++)
            if ((lines[way] ^ salt) - first >= count)
                lines[kept++] = lines[way];
        memset(lines + kept, 0, (ways - kept) * sizeof *lines);
        unlock(cache, set);
    }
}

void pf_caches_flush(struct pf_caches *caches, bool of_code, uint64_t start, uint64_t size,
                     struct pf_space space) {
    start &= space.mask;
    if (!size || start + size < start)
        return;
    uint64_t first = start >> caches->line_bits;
    uint64_t count = ((start + size - 1) >> caches->line_bits) - first + 1;
    flush(of_code ? &caches->code : &caches->data, first, count, space.salt);
    flush(caches->last, first, count, space.salt);
}

static void empty(const struct pf_cache *cache) {
    memset(cache->lines, 0, cache->geometry.sets * cache->geometry.ways * sizeof *cache->lines);
}

void pf_caches_forget(struct pf_caches *caches) {
    empty(&caches->code);
    empty(&caches->data);
}

void pf_cache_free(struct pf_cache *cache) {
    free(cache->lines);
    free((void *)cache->locks);
}

void pf_caches_free(struct pf_caches *caches) {
    pf_cache_free(&caches->code);
    pf_cache_free(&caches->data);
    pf_map_free(&caches->site_numbers);
    free(caches->sites);
}
