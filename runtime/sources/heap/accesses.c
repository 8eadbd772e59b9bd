/* Runs in a signal handler. */
#include "sources/heap/accesses.h"

#include "base/environment.h"
#include "base/libc.h"
#include "process/modules.h"
#include "sampling/threads.h"
#include "sources/heap/access_event.h"
#include "sources/heap/heap.h"
#include "spool/spool.h"

enum {
    DEFAULT_BUFFERED = 4096,
    /* As for samples: after the first few parts of the section, each doubles the period. */
    PARTS = 32,
    FULL_RATE_PARTS = 8,
};

static struct perf_event_attr event, leader;
static size_t ring_bytes;

static uint64_t setting(const char *name, uint64_t otherwise) {
    const int value = pf_getenv_number((const char *const[]){name, NULL});
    return value > 0 ? (uint64_t)value : otherwise;
}

static bool open_events(struct pf_heap_sampler *accesses) {
    if (leader.size && !pf_descriptor_open(&accesses->leader, leader, NULL))
        return false;
    return pf_descriptor_open(&accesses->event, event, leader.size ? &accesses->leader : NULL);
}

static bool can_open(void) {
    struct pf_heap_sampler trial = {0};
    const bool opens = open_events(&trial);
    pf_descriptor_close(&trial.event);
    pf_descriptor_close(&trial.leader);
    return opens;
}

void pf_accesses_configure(void) {
    const uint64_t period = setting("PERFLOW_MEM_PERIOD", PF_DEFAULT_LOAD_PERIOD);
    const uint64_t cycles = setting("PERFLOW_MEM_LATENCY", PF_DEFAULT_LOAD_CYCLES);
    enum pf_access_kind kind = PF_ACCESS_LOAD;
    if (!pf_own_load_latency_event(period, cycles, &event, &leader) || !can_open()) {
        event = pf_page_fault_event();
        leader.size = 0;
        kind = can_open() ? PF_ACCESS_PAGE_FAULT : PF_ACCESS_NONE;
    }
    const uint64_t wanted = setting("PERFLOW_MEM_BUFFER", DEFAULT_BUFFERED) *
                            (sizeof(struct perf_event_header) + sizeof(struct pf_access_sample));
    for (ring_bytes = kind ? pf_page_bytes() : 0; ring_bytes && ring_bytes < wanted;)
        ring_bytes *= 2;
    pf_spool_process()->access_kind = kind;
}

void pf_accesses_start(struct pf_sampler *sampler) {
    if (ring_bytes && !sampler->heap)
        sampler->heap = pf_allocate(sizeof *sampler->heap);
    struct pf_heap_sampler *accesses = sampler->heap;
    const size_t page = pf_page_bytes();
    if (!accesses)
        return;
    /* A ring is locked memory, which many threads can use up. */
    for (size_t bytes = open_events(accesses) ? ring_bytes : 0; bytes >= page; bytes /= 2) {
        void *mapping = pf_map(NULL, page + bytes, MAP_SHARED, accesses->event.fd);
        if (mapping != MAP_FAILED) {
            accesses->page = mapping;
            accesses->bytes = bytes;
            accesses->period = event.sample_period;
            pf_descriptor_enable(leader.size ? &accesses->leader : &accesses->event, true);
            return;
        }
    }
    PF_ADD(pf_spool_process()->lost_accesses, 1);
    pf_accesses_stop(sampler, false);
}

static void record(const struct pf_sampler *sampler, const struct pf_access_sample *sample) {
    struct pf_access *access = pf_spool_claim(PF_SECTION_ACCESS);
    if (!access)
        return;
    const struct pf_module *module = &pf_modules[pf_module_at(sample->ip)];
    const struct pf_stack_bounds *stack = &sampler->capture.unwinder.bounds;
    const uint32_t owner = pf_heap_owner_of(sample->address);
    *access = (struct pf_access){
        .leaf = pf_frame(module->record, sample->ip - module->bias),
        .address = sample->address,
        .source = sample->source,
        .latency = (uint32_t)sample->latency, /* newer CPUs put other delays in the high half */
        .period = (uint32_t)pf_min(sampler->heap->period, UINT32_MAX),
        .owner = owner,
        .thread = sampler->number,
        .cpu = (uint32_t)sample->cpu,
        .is_on_stack = !owner && sample->address >= stack->low && sample->address < stack->high,
    };
    PF_STORE(access->time_ns, sample->time_ns);
}

void pf_accesses_drain(struct pf_sampler *sampler) {
    struct pf_heap_sampler *accesses = sampler->heap;
    struct perf_event_mmap_page *page = accesses ? accesses->page : NULL;
    if (!page || PF_LOAD(page->data_head) == page->data_tail || !pf_heap_try_lock())
        return;
    struct pf_access_sample sample;
    uint64_t lost = 0;
    /* No more than a ring's worth: writing to the spool makes page faults of its own. */
    const uint64_t until = PF_LOAD(page->data_head);
    while (page->data_tail < until && pf_ring_next(page, (char *)page + pf_page_bytes(),
                                                   accesses->bytes, &sample, sizeof sample, &lost))
        if (!pf_spool_holds(sample.address))
            record(sampler, &sample);
    pf_heap_unlock();
    PF_ADD(pf_spool_process()->lost_accesses, lost);

    const uint64_t part =
        pf_spool_count(PF_SECTION_ACCESS) * PARTS / (pf_spool_capacity(PF_SECTION_ACCESS) + 1);
    const uint64_t least = event.sample_period << (part - pf_min(part, FULL_RATE_PARTS));
    const uint64_t period = pf_max(least, accesses->period << (lost > 0));
    if (period != accesses->period && pf_descriptor_is_ours(&accesses->event)) {
        accesses->period = period;
        pf_descriptor_set_period(&accesses->event, period);
    }
}

void pf_accesses_drain_own(void) {
    struct pf_sampler *sampler = pf_this_sampler();
    if (sampler && PF_TRY_LOCK(sampler->busy)) {
        if (sampler->running)
            pf_accesses_drain(sampler);
        PF_UNLOCK(sampler->busy);
    }
}

void pf_accesses_stop(struct pf_sampler *sampler, bool is_forked) {
    struct pf_heap_sampler *accesses = sampler->heap;
    if (!accesses)
        return;
    if (accesses->page && !is_forked) { /* a child does not inherit the mapping */
        pf_accesses_drain(sampler);
        pf_release(accesses->page, pf_page_bytes() + accesses->bytes);
    }
    accesses->page = NULL;
    pf_descriptor_close(&accesses->event);
    pf_descriptor_close(&accesses->leader);
}
