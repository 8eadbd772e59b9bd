/*
 * The memory that the job cannot do without: pages that processes share count once, and the page
 * cache not at all. A cgroup knows that. Without one it is summed over the processes.
 */
#include "observer.h"

#include <string.h>

enum {
    KIB = 1024,
    /* What the kernel takes to walk the page tables, which is known before it is asked to. */
    WALK_NS_PER_MIB = 5000,
};

/* The fuller the section is, the more a size must change to be recorded. */
static void record_size(struct process *process) {
    struct footprint *footprint = &process->footprint;
    const uint64_t eighths = 8 * pf_spool_count(PF_SECTION_OBSERVED_SIZE) /
                             pf_max(1, pf_spool_capacity(PF_SECTION_OBSERVED_SIZE));
    const uint64_t before = footprint->recorded_resident;
    const uint64_t change =
        pf_max(before, footprint->resident) - pf_min(before, footprint->resident);
    if (!process->number || change <= (before / 64) << eighths)
        return;
    struct pf_observed_size *size = pf_spool_try_claim(PF_SECTION_OBSERVED_SIZE, 1);
    if (size)
        *size = (struct pf_observed_size){observer.now, footprint->resident, footprint->virtual,
                                          process->number, 0};
    footprint->recorded_resident = footprint->resident;
}

static int innermost_pid(const char *status, int pid) {
    const char *line = strstr(status, "\nNSpid:");
    uint64_t pids[32];
    const unsigned count = line ? proc_numbers(line + strlen("\nNSpid:"), pids, 32) : 0;
    return count ? (int)pids[count - 1] : pid;
}

void memory_read(struct process *process) {
    struct footprint *footprint = &process->footprint;
    const char *status = proc_read(&process->status_file, process->folder, 0, "status");
    if (!status || !strstr(status, "\nVmRSS:"))
        return;
    const bool is_first = !footprint->virtual;
    footprint->resident = proc_field(status, "\nVmRSS:") * KIB;
    footprint->virtual = proc_field(status, "\nVmSize:") * KIB;
    footprint->libraries = proc_field(status, "\nVmLib:") * KIB;
    footprint->shared = proc_field(status, "\nRssShmem:") * KIB;
    process->facts.file_bytes =
        pf_max(process->facts.file_bytes, proc_field(status, "\nRssFile:") * KIB);
    footprint->unbacked = strstr(status, "\nRssAnon:") /* since Linux 4.5 */
                              ? proc_field(status, "\nRssAnon:") * KIB + footprint->shared
                              : footprint->resident;
    process->facts.max_rss_bytes = proc_field(status, "\nVmHWM:") * KIB;
    process->facts.inner_pid = innermost_pid(status, process->pid);
    /* Until the page tables are walked, a forked child is taken to share all that its parent has.
     */
    if (is_first && process->stat.is_forked && process->parent)
        footprint->counted_elsewhere =
            pf_min(footprint->unbacked, process->parent->footprint.unbacked);
    record_size(process);
}

static void read_share(struct process *process) {
    struct footprint *footprint = &process->footprint;
    const char *text = proc_read(NULL, process->folder, 0, "smaps_rollup");
    if (!text || !strstr(text, "\nPss:"))
        return;
    /* Before Linux 5.3, the share of mapped files cannot be taken out. */
    const uint64_t share = strstr(text, "\nPss_Anon:")
                               ? proc_field(text, "\nPss_Anon:") + proc_field(text, "\nPss_Shmem:")
                               : proc_field(text, "\nPss:");
    const uint64_t anonymous = proc_field(text, "\nAnonymous:") * KIB;
    footprint->unbacked = anonymous + footprint->shared;
    footprint->counted_elsewhere = footprint->unbacked - pf_min(footprint->unbacked, share * KIB);
}

/* The walk holds a lock of the process's, so it is made only where pages may be shared, and rarely.
 */
static void share_pages(void) {
    static uint64_t walked_ns, walked_resident, walked_sharers;
    uint64_t resident = 0;
    uint64_t sharers = 0;
    for (const struct process *process = processes; process; process = process->next) {
        const struct footprint *footprint = &process->footprint;
        resident += footprint->resident;
        sharers += process->stat.is_forked || footprint->shared > footprint->unbacked / 32;
    }
    if (!sharers || !processes->next) {
        for (struct process *process = processes; process; process = process->next)
            process->footprint.counted_elsewhere = 0;
        return;
    }
    const uint64_t cost_ns = (resident >> 20) * WALK_NS_PER_MIB + sharers * 50000;
    const bool has_changed =
        sharers != walked_sharers || resident > walked_resident + resident / 16;
    const uint64_t pause_ns = budget_interval_for(WORK_PAGES, cost_ns) * (has_changed ? 1 : 4);
    if (observer.now - pf_max(walked_ns, observer.started_ns) < pause_ns || !budget_has_credit())
        return;
    for (struct process *process = processes; process; process = process->next)
        OCCASIONALLY(read_share(process));
    walked_ns = observer.now;
    walked_resident = resident;
    walked_sharers = sharers;
}

uint64_t memory_of_step(void) {
    uint64_t total = 0;
    uint64_t largest = 0;
    const bool is_known = cgroup_memory(&total);
    if (!is_known)
        share_pages();
    for (const struct process *process = processes; process; process = process->next) {
        const struct footprint *footprint = &process->footprint;
        if (!is_known)
            total +=
                footprint->unbacked - pf_min(footprint->unbacked, footprint->counted_elsewhere);
        largest = pf_max(largest, footprint->unbacked);
    }
    return is_known ? total : pf_max(total, largest);
}
