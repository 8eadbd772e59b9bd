/*
 * Stretches of memory that do not overlap, to be found by any address in them. The caller holds the
 * heap's lock.
 */
#pragma once

#include "sources/heap/sites.h"

struct pf_range {
    uintptr_t start, end;
    struct pf_holding holding;
};

struct pf_ranges {
    struct pf_range *items; /* the highest first, since the kernel gives out addresses downwards */
    size_t count;
};

/* False if there is no room. */
bool pf_ranges_add(struct pf_ranges *ranges, const struct pf_range *range);

/* One that overlaps the addresses from `start` up to `end`, or NULL. */
struct pf_range *pf_ranges_find(const struct pf_ranges *ranges, uintptr_t start, uintptr_t end);

void pf_ranges_remove(struct pf_ranges *ranges, struct pf_range *range);
