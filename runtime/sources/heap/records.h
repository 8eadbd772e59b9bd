/*
 * The spool's records of the heap and of memory accesses. spool/format.h has the rules for these.
 */
#pragma once

#include "spool/format.h"

enum pf_heap_mode { PF_HEAP_OFF = 0, PF_HEAP_SAMPLED = 1, PF_HEAP_EXACT = 2 };

enum pf_access_kind { PF_ACCESS_NONE = 0, PF_ACCESS_PAGE_FAULT = 1, PF_ACCESS_LOAD = 2 };

/* With `heap`: a call path that allocates. Unless the mode is exact, its figures are estimates. */
struct pf_heap_site {
    uint64_t allocated_bytes;
    uint64_t live_bytes;
    uint64_t peak_bytes; /* at the process's peak if `peaks` is heap_peaks; else see live_bytes */
    uint64_t peaks;
    uint64_t most_bytes;
    uint64_t first_ticks;
    uint64_t risen_ticks; /* when most_bytes last rose, after a rest of 10 ms */
    uint64_t rises;
    double risen_byte_ticks; /* each rise, times how long after first_ticks it came */
    double allocations;
    double live_blocks;
    double brief_allocations; /* freed within 1 ms */
    uint32_t path;            /* a stack node; 0 for those that found no room */
    uint32_t is_mapping;
};

/*
 * A snapshot is one of these for site 0, with its instant, and one for each site, with its bytes.
 */
struct pf_heap_share {
    uint64_t value;
    uint32_t site; /* numbered from 1 */
    uint32_t name; /* text; written last, and only if the snapshot is whole */
};

/* With `mem`: a sampled load or page fault. */
struct pf_access {
    uint64_t time_ns; /* written last */
    uint64_t leaf;
    uint64_t address;
    uint64_t source; /* the kernel's perf_mem_data_src */
    uint32_t latency;
    uint32_t period; /* how many it stands for */
    uint32_t owner;  /* the stack node that allocated the address, or 0 */
    uint32_t thread;
    uint32_t cpu;
    uint32_t is_on_stack;
};
