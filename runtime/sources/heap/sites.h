/* The totals of each allocating call path, and of the process. The caller holds the heap's lock. */
#pragma once

#include "sources/heap/records.h"

#include <stdbool.h>
#include <stddef.h>

/* What a recorded block or mapping stands for. */
struct pf_holding {
    struct pf_heap_site *site;
    uint64_t bytes, born_ticks;
    float blocks;
};

bool pf_sites_begin(void);

/* `path` is a stack node. NULL only if the spool has no room for any site. */
struct pf_heap_site *pf_site_of(uint32_t path, bool is_mapping);

void pf_sites_add(const struct pf_holding *holding);
void pf_sites_remove(const struct pf_holding *holding, uint64_t now_ticks);

void pf_sites_snapshot(const char *name, size_t length);
