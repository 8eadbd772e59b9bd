/* What an analysis found, for Python. Every row is a run of 64-bit counts. */
#include "trace/analysis.h"

struct totals {
    uint64_t unique_instructions, lines;
    double peak_imbalance;
    struct pf_failure failure;
};

struct core_row {
    uint64_t instructions, idle, switches, preemptions, blocks, migrations, waits, waited_ns;
    struct pf_misses misses;
};

/* Call it once, when every worker has returned. The first worker gets the others' results. */
PF_TRACE_API void perflow_trace_totals(struct pf_analysis *analysis, struct totals *totals) {
    struct pf_worker *first = analysis->workers;
    for (struct pf_worker *other = first + 1; other < first + analysis->options.workers; other++) {
        if (!pf_set_merge(&first->addresses, &other->addresses) ||
            !pf_reuse_merge(&first->reuse, &other->reuse))
            pf_fail(analysis, (struct pf_failure){.fault = PF_NO_MEMORY});
        pf_reuse_free(&other->reuse);
    }
    *totals = (struct totals){pf_set_count(&first->addresses), pf_set_count(&first->reuse.lines),
                              analysis->balance.peak, analysis->failure};
}

PF_TRACE_API const struct pf_thread_row *perflow_trace_thread(const struct pf_analysis *analysis,
                                                              uint64_t thread) {
    return &analysis->inputs[thread].row;
}

PF_TRACE_API void perflow_trace_core(const struct pf_analysis *analysis, uint64_t number,
                                     struct core_row *row) {
    const struct pf_worker *worker = &analysis->workers[number];
    const struct pf_core *core = &analysis->schedule.cores[number];
    const struct pf_balanced *balanced = &analysis->balance.workers[number];
    uint64_t slowest = analysis->balance.slowest;
    *row = (struct core_row){
        .instructions = worker->instructions,
        .idle = (core->clock > slowest ? core->clock : slowest) - worker->instructions,
        .switches = core->switches,
        .preemptions = core->preemptions,
        .blocks = core->blocks,
        .migrations = core->migrations,
        .waits = balanced->waits,
        .waited_ns = balanced->waited_ns,
        .misses = worker->caches.misses,
    };
}

PF_TRACE_API const struct pf_distance *perflow_trace_distances(const struct pf_analysis *analysis,
                                                               uint64_t *count) {
    *count = analysis->workers->reuse.distances;
    return analysis->workers->reuse.histogram;
}

/* An instruction has a row on each worker where it missed. */
PF_TRACE_API const struct pf_site *perflow_trace_sites(const struct pf_analysis *analysis,
                                                       uint64_t worker, uint64_t *count) {
    *count = analysis->workers[worker].caches.site_numbers.count;
    return analysis->workers[worker].caches.sites;
}

/* An instruction has rows on each worker where it ran. */
PF_TRACE_API const struct pf_instruction *
perflow_trace_instructions(const struct pf_analysis *analysis, uint64_t worker, uint64_t *count) {
    *count = analysis->workers[worker].executions.rows.count;
    return analysis->workers[worker].executions.rows.items;
}

PF_TRACE_API const struct pf_use *perflow_trace_uses(const struct pf_analysis *analysis,
                                                     uint64_t worker, uint64_t *count) {
    *count = analysis->workers[worker].uses.count;
    return analysis->workers[worker].uses.items;
}

/* At any time: what a simulated core last published, and whether it is running now. */
PF_TRACE_API bool perflow_trace_activity(struct pf_analysis *analysis, uint64_t worker,
                                         uint64_t *activity) {
    pthread_mutex_lock(&analysis->balance.lock);
    *activity = analysis->balance.workers[worker].activity;
    bool is_running = analysis->balance.workers[worker].state == PF_RUNNING;
    pthread_mutex_unlock(&analysis->balance.lock);
    return is_running;
}
