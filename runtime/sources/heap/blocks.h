/* The recorded blocks that are not freed yet, by address. The caller holds the heap's lock. */
#pragma once

#include "sources/heap/hooks.h"
#include "sources/heap/sites.h"

/* Empties the table, or makes it. `is_dense` is for every block of the program. */
const struct pf_heap_buckets *pf_blocks_begin(bool is_dense);

/* Without the lock: false only if the block is certainly not there. */
bool pf_blocks_may_hold(uintptr_t address);

bool pf_blocks_put(uintptr_t address, const struct pf_holding *holding);
bool pf_blocks_take(uintptr_t address, struct pf_holding *holding);
