/* Set-associative caches that evict the least recently used line, and allocate on a store. */
#pragma once

#include <stdatomic.h>

#include "trace/map.h"
#include "trace/record.h"

struct pf_geometry {
    uint64_t sets, ways;
};

struct pf_cache {
    struct pf_geometry geometry;
    /* Each set's lines, the latest first. 0 is none. */
    uint64_t *lines;
    /* One for each set, where workers share the cache. */
    atomic_bool *locks;
};

enum pf_purpose { PF_FOR_FETCH, PF_FOR_LOAD, PF_FOR_STORE, PF_PURPOSES };

struct pf_misses {
    uint64_t first[PF_PURPOSES], last[PF_PURPOSES];
};

struct pf_site {
    uint64_t pid, address;
    struct pf_misses misses;
};

/* What one core has, and the instructions that missed on it. */
struct pf_caches {
    struct pf_cache code, data, *last;
    unsigned line_bits;
    struct pf_misses misses;
    struct pf_map site_numbers;
    struct pf_site *sites;
    size_t site_room;
};

/* The thread that makes the accesses. `pc` is its latest instruction before them. */
struct pf_accessor {
    struct pf_space space;
    uint64_t pid, pc;
    struct pf_misses *misses;
};

/* These two return false without memory. */
bool pf_cache_create(struct pf_cache *cache, struct pf_geometry geometry, bool is_shared);
bool pf_caches_feed(struct pf_caches *caches, const struct pf_record *records, size_t count,
                    const struct pf_accessor *accessor);
void pf_caches_flush(struct pf_caches *caches, bool of_code, uint64_t start, uint64_t size,
                     struct pf_space space);
/* Empties the first level. */
void pf_caches_forget(struct pf_caches *caches);
void pf_cache_free(struct pf_cache *cache);
void pf_caches_free(struct pf_caches *caches);
