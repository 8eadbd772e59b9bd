/*
 * A pass over a program that is running. Its threads' records arrive by turns, and one worker
 * takes them all. So each thread brings along what it would have had to itself on that worker.
 */
#include <stdlib.h>

#include "trace/analysis.h"

struct pf_private {
    struct pf_reuse reuse;
    struct pf_cache code, data;
};

static void exchange(struct pf_worker *worker, struct pf_private *own) {
    const struct pf_private other = {worker->reuse, worker->caches.code, worker->caches.data};
    worker->reuse = own->reuse;
    worker->caches.code = own->code;
    worker->caches.data = own->data;
    *own = other;
}

void pf_private_free(struct pf_private *own) {
    if (!own)
        return;
    pf_reuse_free(&own->reuse);
    pf_cache_free(&own->code);
    pf_cache_free(&own->data);
    free(own);
}

/* The caller keeps within the `threads` of the options. They are numbered from 0. */
PF_TRACE_API void perflow_trace_add_thread(struct pf_analysis *analysis) {
    const struct pf_options *options = &analysis->options;
    struct pf_private *own = calloc(1, sizeof *own);
    pf_add_input(analysis)->own = own;
    if (!own || (options->with_cache && !(pf_cache_create(&own->code, options->l1i, false) &&
                                          pf_cache_create(&own->data, options->l1d, false))))
        pf_fail(analysis, (struct pf_failure){.fault = PF_NO_MEMORY});
}

/* Whole records only. A thread ends at its footer. False once the pass has failed. */
PF_TRACE_API bool perflow_trace_feed(struct pf_analysis *analysis, uint64_t thread,
                                     const struct pf_record *records, uint64_t count) {
    struct pf_worker *worker = analysis->workers;
    struct pf_input *input = &analysis->inputs[thread];
    if (analysis->is_stopped)
        return false;
    input->next = records;
    input->end = records + count;
    exchange(worker, input->own);
    const enum pf_outcome outcome = pf_advance(worker, input, UINT64_MAX);
    exchange(worker, input->own);
    if (outcome == PF_ENDED) {
        if (!pf_reuse_forget(&input->own->reuse) ||
            !pf_reuse_merge(&worker->reuse, &input->own->reuse))
            pf_fail(analysis, (struct pf_failure){.fault = PF_NO_MEMORY});
        pf_private_free(input->own);
        input->own = NULL;
        analysis->schedule.cores->switches = analysis->threads - 1;
        analysis->schedule.cores->clock = worker->instructions;
    }
    return !analysis->is_stopped;
}
