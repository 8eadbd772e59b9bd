#include "trace/analysis.h"

#include <stdlib.h>

static bool create_caches(struct pf_analysis *analysis) {
    const struct pf_options *options = &analysis->options;
    bool is_made = pf_cache_create(&analysis->last_level, options->ll, options->workers > 1);
    for (size_t i = 0; is_made && i < options->workers; i++) {
        struct pf_caches *caches = &analysis->workers[i].caches;
        caches->last = &analysis->last_level;
        caches->line_bits = (unsigned)options->line_bits;
        is_made = pf_cache_create(&caches->code, options->l1i, false) &&
                  pf_cache_create(&caches->data, options->l1d, false);
    }
    return is_made;
}

static bool create_columns(struct pf_analysis *analysis) {
    for (size_t i = 0; i < analysis->options.workers; i++) {
        analysis->workers[i].columns = calloc(1, sizeof(struct pf_columns));
        if (!analysis->workers[i].columns)
            return false;
    }
    return true;
}

struct pf_input *pf_add_input(struct pf_analysis *analysis) {
    struct pf_input *input = &analysis->inputs[analysis->threads++];
    *input = (struct pf_input){.space = {UINT64_MAX, 1ULL << 63}};
    return input;
}

struct pf_analysis *perflow_trace_create(const struct pf_options *options, pf_read_block read_block,
                                         pf_take_columns take_columns) {
    struct pf_analysis *analysis = calloc(1, sizeof *analysis);
    struct pf_input *inputs =
        aligned_alloc(_Alignof(struct pf_input), options->threads * sizeof *inputs);
    struct pf_worker *workers =
        aligned_alloc(_Alignof(struct pf_worker), options->workers * sizeof *workers);
    if (!analysis || !inputs || !workers) {
        free(analysis);
        free(inputs);
        free(workers);
        return NULL;
    }
    analysis->options = *options;
    analysis->read_block = read_block;
    analysis->take_columns = take_columns;
    analysis->inputs = inputs;
    analysis->workers = workers;
    while (read_block && analysis->threads < options->threads)
        pf_add_input(analysis);
    for (size_t i = 0; i < options->workers; i++)
        workers[i] = (struct pf_worker){.analysis = analysis, .number = i};
    if (!pf_balance_create(&analysis->balance, options->workers, options->max_load_imbalance) ||
        !pf_schedule_create(&analysis->schedule, options->workers, &analysis->balance) ||
        (options->with_cache && !create_caches(analysis)) ||
        (take_columns && !create_columns(analysis))) {
        perflow_trace_free(analysis);
        return NULL;
    }
    for (size_t i = 0; options->quantum && i < analysis->threads; i++)
        pf_schedule_add(&analysis->schedule, &inputs[i].task);
    return analysis;
}

void perflow_trace_stop(struct pf_analysis *analysis) {
    analysis->is_stopped = true;
    pf_schedule_stop(&analysis->schedule);
    pf_balance_stop(&analysis->balance);
}

void pf_fail(struct pf_analysis *analysis, struct pf_failure failure) {
    if (!atomic_exchange(&analysis->has_failed, true))
        analysis->failure = failure;
    perflow_trace_stop(analysis);
}

void pf_flush_columns(struct pf_worker *worker) {
    if (!worker->columns || !worker->columns->rows)
        return;
    if (!worker->analysis->take_columns(worker->number, worker->columns))
        perflow_trace_stop(worker->analysis);
    worker->columns->rows = 0;
}

static void forget_reuse(struct pf_worker *worker) {
    if (!pf_reuse_forget(&worker->reuse))
        pf_fail(worker->analysis, (struct pf_failure){.fault = PF_NO_MEMORY});
}

/* Each thread starts afresh, so its results do not depend on which worker takes it. */
static void take_whole_threads(struct pf_worker *worker, struct pf_core *core) {
    struct pf_analysis *analysis = worker->analysis;
    for (size_t taken = 0, i; (i = analysis->taken++) < analysis->threads; taken++) {
        core->switches = taken;
        if (pf_advance(worker, &analysis->inputs[i], UINT64_MAX) != PF_ENDED)
            return;
        pf_flush_columns(worker);
        forget_reuse(worker);
        if (analysis->options.with_cache)
            pf_caches_forget(&worker->caches);
    }
    core->clock = worker->instructions;
}

static uint64_t least(uint64_t one, uint64_t two) {
    return one < two ? one : two;
}

static void simulate_core(struct pf_worker *worker, struct pf_core *core) {
    struct pf_analysis *analysis = worker->analysis;
    struct pf_task *task = NULL;
    uint64_t next_check = PF_CHECK_INTERVAL, quantum_left = 0;
    while (!analysis->is_stopped) {
        if (!task || !quantum_left || (core->blocked && core->blocked->wakes_at <= core->clock)) {
            task = pf_schedule_pick(&analysis->schedule, core, task, !quantum_left);
            if (!task && !core->blocked)
                break;
            if (task && !quantum_left)
                quantum_left = analysis->options.quantum;
        }
        if (core->clock >= next_check) {
            pf_balance_check(&analysis->balance, worker->number, core->clock);
            next_check = (core->clock / PF_CHECK_INTERVAL + 1) * PF_CHECK_INTERVAL;
        }
        uint64_t until = core->blocked ? least(core->blocked->wakes_at, next_check) : next_check;
        if (!task) {
            core->clock = until;
            continue;
        }
        struct pf_input *input = (struct pf_input *)task;
        uint64_t before = worker->instructions;
        enum pf_outcome outcome =
            pf_advance(worker, input, least(until - core->clock, quantum_left));
        core->clock += worker->instructions - before;
        quantum_left -= least(worker->instructions - before, quantum_left);
        if (outcome == PF_BLOCKED)
            pf_schedule_block(core, task, input->blocks_for);
        if (outcome == PF_ENDED)
            pf_schedule_finish(&analysis->schedule);
        if (outcome != PF_PAUSED) {
            task = NULL;
            quantum_left = 0;
        }
    }
    pf_flush_columns(worker);
    forget_reuse(worker);
}

void perflow_trace_work(struct pf_analysis *analysis, uint64_t worker) {
    (analysis->options.quantum ? simulate_core : take_whole_threads)(
        &analysis->workers[worker], &analysis->schedule.cores[worker]);
}

void perflow_trace_free(struct pf_analysis *analysis) {
    for (size_t i = 0; i < analysis->threads; i++) {
        pf_map_free(&analysis->inputs[i].addresses);
        pf_uses_free(&analysis->inputs[i].uses);
        pf_private_free(analysis->inputs[i].own);
    }
    for (size_t i = 0; i < analysis->options.workers; i++) {
        pf_map_free(&analysis->workers[i].addresses);
        pf_reuse_free(&analysis->workers[i].reuse);
        pf_caches_free(&analysis->workers[i].caches);
        pf_executions_free(&analysis->workers[i].executions);
        pf_list_free(&analysis->workers[i].uses);
        free(analysis->workers[i].columns);
    }
    pf_cache_free(&analysis->last_level);
    pf_schedule_free(&analysis->schedule);
    pf_balance_free(&analysis->balance);
    free(analysis->inputs);
    free(analysis->workers);
    free(analysis);
}
