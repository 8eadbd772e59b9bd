/* The perf event behind `mem`, and its records. It needs nothing else of the runtime. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PF_DEFAULT_LOAD_PERIOD = 4000, PF_DEFAULT_LOAD_CYCLES = 10 };

/* A PERF_RECORD_SAMPLE after its header, in the order that the kernel writes the fields. */
struct pf_access_sample {
    uint64_t ip, time_ns, address;
    uint32_t cpu, reserved;
    uint64_t latency, source;
};

struct perf_event_attr pf_page_fault_event(void);

/*
 * Intel's load latency, as the PMU's folder in sysfs describes it. From Sapphire Rapids on it
 * counts only in the group of `leader`, whose size is otherwise 0. False on any other machine.
 */
bool pf_load_latency_event(const char *pmu, uint64_t period, uint64_t least_cycles,
                           struct perf_event_attr *attr, struct perf_event_attr *leader);

/* The same, from this machine's own PMU. */
bool pf_own_load_latency_event(uint64_t period, uint64_t least_cycles, struct perf_event_attr *attr,
                               struct perf_event_attr *leader);

/*
 * Takes the next sample from an event's mapping, and adds the losses before it to `lost`. False
 * once it is empty. Safe in a signal handler.
 */
bool pf_ring_next(struct perf_event_mmap_page *page, const char *data, size_t bytes, void *sample,
                  size_t sample_bytes, uint64_t *lost);
