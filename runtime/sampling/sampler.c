/* Runs in a signal handler. */
#include "sampling/sampler.h"

#include "core/libc.h"
#include "core/modules.h"
#include "core/step.h"
#include "core/system.h"
#include "spool/spool.h"

#include <string.h>

enum {
    /*
     * The samples section is spent in equal parts. After the first few, each part halves the rate,
     * so it lasts twice as long as the one before, and the last outlasts any job.
     */
    PARTS = 32,
    FULL_RATE_PARTS = 8,
    /* Signals still come this often, so that a killed job has a sample of its last second. */
    LONGEST_SIGNAL_NS = 250 * 1000 * 1000,
    REVIEW_TICKS = 32,
    /* A review costs as much as 20 samples, so at low rates they thin out as a thread ages. */
    REVIEW_NS = 100 * 1000 * 1000,
    LONGEST_REVIEW_NS = 500 * 1000 * 1000,
    SAMPLES_PER_REVIEW = 50,
    LONGEST_WEIGHT_US = 2000 * 1000 * 1000,
    YOUNG_NS = 100 * 1000 * 1000,
    /* The kernel ticks at 100 Hz at least, and a timer that rides on its tick costs no interrupt.
     */
    TICK_NS = 9 * 1000 * 1000,
    LINE_BYTES = 64,
    USUAL_MEMO_BYTES = 512,
};

static uint64_t record_interval(void) {
    return pf_plan.interval_ns << pf_spool_process()->slowdown % PARTS;
}

static uint64_t signal_interval(void) {
    return pf_max(pf_plan.interval_ns, pf_min(record_interval(), LONGEST_SIGNAL_NS));
}

static struct pf_sample *claim_sample(void) {
    const struct pf_section *section = pf_spool_section(PF_SECTION_SAMPLES);
    struct pf_process *process = pf_spool_process();
    uint32_t slowdown = PF_LOAD(process->slowdown);
    if (slowdown < PARTS - FULL_RATE_PARTS &&
        PF_LOAD(section->used) > section->length / PARTS * (FULL_RATE_PARTS + slowdown))
        PF_SWAP_IF(process->slowdown, slowdown, slowdown + 1);
    return pf_spool_claim(PF_SECTION_SAMPLES);
}

/*
 * Once the rate is below that of the signals, each signal replaces the stack of the thread's newest
 * sample and adds to its weight, until the sample has its full share.
 */
static struct pf_sample *sample_for(struct pf_sampler *sampler, enum pf_tick tick,
                                    uint64_t weight_ns) {
    unsigned kind = tick == PF_TICK_EVENT;
    struct pf_sample *sample = sampler->open[kind];
    if (!sample) {
        sample = claim_sample();
        sampler->open_ns[kind] = 0;
    }
    uint64_t interval = record_interval();
    sampler->open_ns[kind] += kind ? signal_interval() : weight_ns;
    bool grows = interval > signal_interval() && sampler->open_ns[kind] < interval &&
                 sampler->open_ns[kind] / 1000 < LONGEST_WEIGHT_US;
    sampler->open[kind] = grows ? sample : NULL;
    return sample;
}

PF_HOT enum pf_stack_status pf_sampler_stack(struct pf_sampler *sampler, const ucontext_t *context,
                                             uint64_t *leaf, uint32_t *caller) {
    struct pf_unwinder *unwinder = &sampler->unwinder;
    enum pf_stack_status status = pf_unwind(unwinder, context);
    *leaf = unwinder->frames[0];
    bool stored =
        pf_stacks_intern(&sampler->memo, unwinder->frames + 1, unwinder->depth - 1, caller);
    return stored ? status : PF_STACK_ELIDED;
}

static void record(struct pf_sampler *sampler, enum pf_tick tick, uint64_t weight_ns, uint64_t now,
                   const ucontext_t *context) {
    /* An event that is sampled apart from time is attributed by its own samples alone. */
    unsigned apart = pf_plan.lead == PF_LEAD_OTHER && sampler->pacer.period;
    unsigned first = tick == PF_TICK_EVENT ? 0 : apart;
    unsigned end = tick == PF_TICK_EVENT ? 1 : pf_plan.columns;
    pf_counters_read(&sampler->pacer.counters, first, end, sampler->pending);

    struct pf_sample *sample = sample_for(sampler, tick, weight_ns);
    if (!sample)
        return;
    enum pf_stack_status status =
        pf_sampler_stack(sampler, context, &sample->leaf, &sample->caller);
    sampler->newest = sample;
    sample->time_ns = now;
    if (tick == PF_TICK_TIME)
        sample->weight_us += (uint32_t)pf_max(1, (weight_ns + 500) / 1000);
    sample->thread = sampler->number;
    sample->cpu = (uint16_t)pf_cpu();
    uint64_t *counts = (uint64_t *)(sample + 1);
    for (unsigned column = first; column < end; column++) {
        counts[column] += sampler->pending[column];
        sampler->pending[column] = 0;
    }
    PF_STORE(sample->status, (uint16_t)status);
}

static void start_pacer(struct pf_sampler *sampler) {
    const bool rides_tick = pf_plan.is_deferred && pf_plan.interval_ns >= TICK_NS;
    if (sampler->is_young)
        pf_pacer_start_bare(&sampler->pacer, signal_interval());
    else
        pf_pacer_start(&sampler->pacer, rides_tick ? PF_PACE_TIMER : PF_PACE_CYCLES,
                       signal_interval());
}

static void come_of_age(struct pf_sampler *sampler) {
    const uint64_t spent_ns = sampler->usage.record->user_ns + sampler->usage.record->system_ns;
    if (spent_ns < YOUNG_NS || !pf_plan_complete())
        return;
    sampler->is_young = false;
    pf_pacer_stop(&sampler->pacer);
    start_pacer(sampler);
    sampler->next_review = sampler->ticks = 0;
    /* So that its counts are scaled up for the time that they missed. */
    for (unsigned column = 0; column < pf_plan.columns; column++)
        PF_ADD(sampler->pacer.counters.totals[column].enabled_ns, spent_ns);
}

/* What is too slow for every sample. It comes sooner where an event's period is a guess. */
static void review(struct pf_sampler *sampler, uint64_t now) {
    sampler->next_review =
        sampler->pacer.period ? sampler->ticks + pf_min(sampler->ticks, REVIEW_TICKS) : UINT64_MAX;
    const uint64_t rarest = pf_min(SAMPLES_PER_REVIEW * pf_plan.interval_ns, LONGEST_REVIEW_NS);
    const uint64_t age_ns = now - sampler->usage.record->started_ns;
    sampler->review_due_ns = now + pf_max(REVIEW_NS, pf_min(age_ns / 4, rarest));
    enum pf_source source = pf_pacer_source(&sampler->pacer);
    uint64_t user_ns = sampler->usage.user_ns;
    pf_thread_usage_update(&sampler->usage, now, false);
    sampler->source_ns[source] += sampler->usage.user_ns - user_ns;
    if (sampler->source_ns[source] >= sampler->source_ns[sampler->source])
        sampler->usage.record->source = sampler->source = source;
    if (pf_plan.lead == PF_LEAD_OTHER)
        pf_counters_read(&sampler->pacer.counters, 0, 1, sampler->pending);
    pf_pacer_review(&sampler->pacer, signal_interval(), &sampler->usage);
    PF_ADD(pf_spool_process()->handler_ns, sampler->handler_ns);
    sampler->handler_ns = 0;
    pf_process_usage_update(now, false);
    pf_modules_refresh_rarely(now);
    if (pf_plan.is_deferred && !pf_step_is_brief(0))
        pf_spool_keep();
    if (sampler->is_young)
        come_of_age(sampler);
}

/* The program has pushed all of it out of the caches. It arrives during the next system call. */
static void prefetch(const struct pf_sampler *sampler) {
    for (size_t at = 0; at < offsetof(struct pf_sampler, memo) + USUAL_MEMO_BYTES; at += LINE_BYTES)
        __builtin_prefetch((const char *)sampler + at);
    __builtin_prefetch(pf_spool_process());
    __builtin_prefetch(pf_spool_section(PF_SECTION_SAMPLES));
    __builtin_prefetch(sampler->newest);
    __builtin_prefetch(&pf_plan);
    pf_unwind_prefetch(&sampler->unwinder);
}

PF_HOT void pf_sampler_signal(struct pf_sampler *sampler, const siginfo_t *info,
                              const ucontext_t *context) {
    if (!PF_TRY_LOCK(sampler->busy))
        return;
    prefetch(sampler);
    pf_spool_check();
    uint64_t weight_ns = 0;
    enum pf_tick tick =
        sampler->running ? pf_pacer_tick(&sampler->pacer, info, &weight_ns) : PF_TICK_NOTHING;
    if (tick != PF_TICK_NOTHING) {
        uint64_t now = pf_now();
        sampler->usage.unreported_ns += weight_ns;
        record(sampler, tick, weight_ns, now, context);
        if (sampler->accesses.page)
            pf_accesses_drain(sampler);
        if (++sampler->ticks >= sampler->next_review || now >= sampler->review_due_ns ||
            sampler->pacer.interval_ns != signal_interval())
            review(sampler, now);
        sampler->handler_ns += pf_now() - now;
    }
    PF_UNLOCK(sampler->busy);
}

/* The threads that find the table full share its last record. */
static struct pf_thread_record *claim_thread_record(void) {
    struct pf_thread_record *record = pf_spool_claim(PF_SECTION_THREADS);
    uint64_t count = pf_spool_count(PF_SECTION_THREADS);
    return record || !count ? record : pf_spool_record(PF_SECTION_THREADS, count - 1);
}

void pf_sampler_start(struct pf_sampler *sampler) {
    pf_spool_check();
    struct pf_thread_record *record = claim_thread_record();
    if (!record)
        return;
    sampler->number = (uint32_t)pf_spool_index(PF_SECTION_THREADS, record);
    sampler->ticks = sampler->next_review = sampler->handler_ns = 0;
    sampler->open[0] = sampler->open[1] = NULL;
    sampler->memo.depth = 0;
    memset(sampler->pending, 0, sizeof sampler->pending);
    sampler->pacer.counters.totals = (struct pf_count *)(record + 1);
    pf_thread_usage_begin(&sampler->usage, record);
    sampler->is_young = pf_plan.is_deferred;
    start_pacer(sampler);
    pf_accesses_start(sampler);
    memset(sampler->source_ns, 0, sizeof sampler->source_ns);
    record->source = sampler->source = pf_pacer_source(&sampler->pacer);
    PF_STORE(sampler->running, true);
}

static void read_last_counts(struct pf_sampler *sampler) {
    if (pf_counters_are_ours(&sampler->pacer.counters))
        pf_counters_read(&sampler->pacer.counters, 0, pf_plan.columns, sampler->pending);
}

void pf_sampler_pause(struct pf_sampler *sampler, bool paused) {
    if (!PF_TRY_LOCK(sampler->busy))
        return;
    if (sampler->running) {
        read_last_counts(sampler);
        pf_pacer_stop(&sampler->pacer);
        if (!paused)
            start_pacer(sampler);
    }
    PF_UNLOCK(sampler->busy);
}

void pf_sampler_silence(struct pf_sampler *sampler) {
    if (!PF_TRY_LOCK(sampler->busy))
        return;
    pf_pacer_stop(&sampler->pacer);
    PF_UNLOCK(sampler->busy);
}

void pf_sampler_finish(struct pf_sampler *sampler) {
    /* A handler is brief, but its thread may be stopped in one, and exit must not hang on that. */
    for (uint64_t deadline = pf_now() + 20 * PF_MILLISECOND; !PF_TRY_LOCK(sampler->busy);) {
        if (pf_now() > deadline)
            return;
        pf_syscall(sched_yield);
    }
    if (PF_LOAD(sampler->running)) {
        sampler->running = false;
        pf_spool_check();
        read_last_counts(sampler);
        pf_pacer_stop(&sampler->pacer);
        pf_accesses_stop(sampler, false);
        pf_thread_usage_update(&sampler->usage, pf_now(), true);
        PF_ADD(pf_spool_process()->handler_ns, sampler->handler_ns);
    }
    PF_UNLOCK(sampler->busy);
}

void pf_sampler_abandon(struct pf_sampler *sampler) {
    pf_pacer_abandon(&sampler->pacer);
    pf_accesses_stop(sampler, true);
    sampler->running = sampler->busy = false;
}
