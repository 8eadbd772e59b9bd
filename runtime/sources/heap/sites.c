#include "sources/heap/sites.h"

#include "process/ticks.h"
#include "spool/spool.h"

enum { BRIEF_NS = 1000 * 1000, RISE_NS = 10 * 1000 * 1000 };

/* By stack node and kind. The first two take the paths that find no room. */
static struct pf_heap_site **sites;
static uint64_t capacity;

bool pf_sites_begin(void) {
    if (sites)
        pf_release((void *)sites, capacity * sizeof(void *));
    capacity = 2 * (pf_spool_capacity(PF_SECTION_STACKS) + 1);
    sites = (struct pf_heap_site **)pf_allocate(capacity * sizeof(void *));
    return sites && pf_site_of(0, false) && pf_site_of(0, true);
}

struct pf_heap_site *pf_site_of(uint32_t path, bool is_mapping) {
    const uint64_t place = 2 * (uint64_t)path + is_mapping;
    if (place >= capacity)
        return sites[is_mapping];
    if (!sites[place]) {
        struct pf_heap_site *site = pf_spool_claim(PF_SECTION_HEAP_SITE);
        if (site)
            *site = (struct pf_heap_site){.path = path, .is_mapping = is_mapping};
        sites[place] = site ? site : sites[is_mapping];
    }
    return sites[place];
}

/* A peak copies nothing. Each site keeps what it held then, just before it next changes. */
static void keep_share_of_peak(struct pf_heap_site *site, const struct pf_process *process) {
    if (site->peaks != process->heap_peaks) {
        site->peak_bytes = site->live_bytes;
        site->peaks = process->heap_peaks;
    }
}

void pf_sites_add(const struct pf_holding *holding) {
    struct pf_process *process = pf_spool_process();
    struct pf_heap_site *site = holding->site;
    const uint64_t now = holding->born_ticks;
    keep_share_of_peak(site, process);
    site->first_ticks = site->first_ticks ? site->first_ticks : now;
    site->allocations += holding->blocks;
    site->allocated_bytes += holding->bytes;
    site->live_blocks += holding->blocks;
    site->live_bytes += holding->bytes;
    if (site->live_bytes > site->most_bytes) {
        site->risen_byte_ticks += (double)(site->live_bytes - site->most_bytes) *
                                  (double)pf_ticks_between(site->first_ticks, now);
        site->most_bytes = site->live_bytes;
        if ((double)pf_ticks_between(site->risen_ticks, now) * pf_tick_ns >= RISE_NS) {
            site->risen_ticks = now;
            site->rises++;
        }
    }
    process->heap_bytes += holding->bytes;
    process->heap_recent_bytes = pf_max(process->heap_recent_bytes, process->heap_bytes);
    if (process->heap_bytes > process->heap_peak_bytes) {
        process->heap_peak_bytes = process->heap_bytes;
        process->heap_peak_ticks = now;
        process->heap_peaks++;
    }
}

void pf_sites_remove(const struct pf_holding *holding, uint64_t now_ticks) {
    struct pf_process *process = pf_spool_process();
    struct pf_heap_site *site = holding->site;
    keep_share_of_peak(site, process);
    site->live_blocks -= holding->blocks;
    site->live_bytes -= holding->bytes;
    if ((double)pf_ticks_between(holding->born_ticks, now_ticks) * pf_tick_ns < BRIEF_NS)
        site->brief_allocations += holding->blocks;
    process->heap_bytes -= holding->bytes;
}

void pf_sites_snapshot(const char *name, size_t length) {
    const uint64_t count = pf_spool_count(PF_SECTION_HEAP_SITE);
    const struct pf_heap_site *all = pf_spool_record(PF_SECTION_HEAP_SITE, 0);
    struct pf_heap_share *head = pf_spool_claim(PF_SECTION_HEAP_SHARE);
    for (uint64_t number = 0; head && number < count; number++) {
        if (!all[number].live_bytes)
            continue;
        struct pf_heap_share *share = pf_spool_claim(PF_SECTION_HEAP_SHARE);
        if (!share)
            return;
        *share = (struct pf_heap_share){all[number].live_bytes, (uint32_t)number + 1, 0};
    }
    const uint32_t text = head ? pf_spool_text(name, length) : 0;
    if (text) {
        head->value = pf_now();
        PF_STORE(head->name, text);
    }
}
