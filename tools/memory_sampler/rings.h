/* The perf events that sample a whole process, each with the ring that its samples wait in. */
#pragma once

#include "sources/heap/access_event.h"

#include <sys/types.h>

/* A PERF_RECORD_SAMPLE after its header. It is pf_access_sample with the ids added. */
struct pf_ring_sample {
    uint64_t ip;
    uint32_t pid, tid;
    uint64_t time_ns, address;
    uint32_t cpu, reserved;
    uint64_t latency, source;
};

struct pf_ring {
    int event, leader; /* -1 for none */
    struct perf_event_mmap_page *page;
    size_t bytes; /* after that page */
    uint64_t taken, lost;
    bool was_full;
};

/* All zeros is an empty one. */
struct pf_rings {
    struct pf_ring *all;
    size_t count;
};

/*
 * For every thread but `spared`, and for those that the caller starts later. They are disabled.
 * `leader` has the size 0 if there is none. Returns 0, or an errno with nothing left open.
 */
int pf_rings_open(struct pf_rings *rings, struct perf_event_attr event,
                  struct perf_event_attr leader, pid_t spared);
void pf_rings_enable(const struct pf_rings *rings, bool is_on);
/* False once it is empty. */
bool pf_ring_take(struct pf_ring *ring, struct pf_ring_sample *sample);
/* Once it is disabled and empty. */
uint64_t pf_ring_lost(const struct pf_ring *ring, uint64_t period);
/* A child of fork has the descriptors, and not the mappings. */
void pf_rings_close(struct pf_rings *rings, bool is_forked);
