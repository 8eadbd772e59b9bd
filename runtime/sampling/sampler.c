/* Runs in a signal handler. */
#include "sampling/sampler.h"

#include "base/libc.h"
#include "process/modules.h"
#include "process/sources.h"
#include "sampling/housekeeping.h"
#include "sampling/rate.h"
#include "spool/walls.h"

#include <string.h>

enum {
    LONGEST_WEIGHT_US = 2000 * 1000 * 1000,
    LINE_BYTES = 64,
    USUAL_MEMO_BYTES = 512,
};

static struct pf_sample *claim_sample(void) {
    const struct pf_section *section = pf_spool_section(PF_SECTION_SAMPLES);
    struct pf_process *process = pf_spool_process();
    uint32_t slowdown = PF_LOAD(process->slowdown);
    if (slowdown < PF_SAMPLE_PARTS - PF_FULL_RATE_PARTS &&
        PF_LOAD(section->used) >
            section->length / PF_SAMPLE_PARTS * (PF_FULL_RATE_PARTS + slowdown))
        PF_SWAP_IF(process->slowdown, slowdown, slowdown + 1);
    return pf_spool_claim(PF_SECTION_SAMPLES);
}

/*
 * Once the rate is below that of the signals, each signal replaces the stack of the thread's newest
 * sample and adds to its weight, until the sample has its full share. The next thread to take this
 * sampler goes on with it, or brief threads would each use a record.
 */
static struct pf_sample *sample_for(struct pf_sampler *sampler, enum pf_tick tick,
                                    uint64_t weight_ns) {
    unsigned kind = tick == PF_TICK_EVENT;
    struct pf_sample *sample = sampler->open[kind];
    if (!sample) {
        sample = claim_sample();
        sampler->open_ns[kind] = 0;
        sampler->is_inherited[kind] = false;
    }
    uint64_t interval = pf_record_interval();
    sampler->open_ns[kind] += kind ? pf_signal_interval() : weight_ns;
    bool grows = interval > pf_signal_interval() && sampler->open_ns[kind] < interval &&
                 sampler->open_ns[kind] / 1000 < LONGEST_WEIGHT_US;
    sampler->open[kind] = grows ? sample : NULL;
    return sample;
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
    /* Threads that share a sample each have a chance to give it its stack, by their weights. */
    const unsigned kind = tick == PF_TICK_EVENT;
    const bool keeps_stack =
        sampler->is_inherited[kind] &&
        (pf_mix(now) >> 16) % (sampler->open_ns[kind] + 1) >= pf_signal_interval();
    struct pf_stack stack = {sample->leaf, sample->caller, sample->status};
    if (!keeps_stack) {
        stack = pf_capture_stack(&sampler->capture, context, PF_CAPTURE_SAMPLE);
        sample->time_ns = now;
        sample->thread = sampler->number;
        sample->cpu = (uint16_t)pf_cpu();
    }
    sample->leaf = stack.leaf;
    sample->caller = stack.path;
    sampler->newest = sample;
    if (tick == PF_TICK_TIME)
        sample->weight_us += (uint32_t)pf_max(1, (weight_ns + 500) / 1000);
    uint64_t *counts = (uint64_t *)(sample + 1);
    for (unsigned column = first; column < end; column++) {
        counts[column] += sampler->pending[column];
        sampler->pending[column] = 0;
    }
    PF_STORE(sample->status, (uint16_t)stack.status);
}

static void record_kernel_time(struct pf_sampler *sampler, const ucontext_t *context) {
    const uint64_t weight_ns = pf_kernel_timer_tick(&sampler->kernel_timer);
    if (!weight_ns)
        return;
    const struct pf_stack stack = pf_capture_stack(&sampler->capture, context, PF_CAPTURE_SAMPLE);
    struct pf_wall *total = pf_wall_total((struct pf_wall){.leaf = stack.leaf,
                                                           .caller = stack.path,
                                                           .status = (uint16_t)stack.status,
                                                           .thread = sampler->number,
                                                           .kind = PF_WALL_SYSTEM});
    if (total)
        total->wall_ns += weight_ns;
    const uint64_t now = pf_now();
    if (now >= sampler->housekeeping_ns)
        pf_sampler_housekeeping(sampler, now);
}

/*
 * The sampler's state is cold by now. Prefetch it, so that it loads while the next system call
 * runs.
 */
static void prefetch(const struct pf_sampler *sampler) {
    for (size_t at = 0; at < offsetof(struct pf_sampler, capture) + USUAL_MEMO_BYTES;
         at += LINE_BYTES)
        __builtin_prefetch((const char *)sampler + at);
    __builtin_prefetch(pf_spool_process());
    __builtin_prefetch(pf_spool_section(PF_SECTION_SAMPLES));
    __builtin_prefetch(sampler->newest);
    __builtin_prefetch(&pf_plan);
    __builtin_prefetch(&pf_own_address_space);
    __builtin_prefetch(&pf_modules[1]);
    pf_unwind_prefetch(&sampler->capture.unwinder);
}

PF_HOT void pf_sampler_signal(struct pf_sampler *sampler, const siginfo_t *info,
                              const ucontext_t *context) {
    if (!PF_TRY_LOCK(sampler->busy))
        return;
    prefetch(sampler);
    pf_spool_check();
    uint64_t weight_ns = 0;
    enum pf_tick tick = PF_TICK_NOTHING;
    if (sampler->running && pf_kernel_timer_sent(&sampler->kernel_timer, info))
        record_kernel_time(sampler, context);
    else if (sampler->running)
        tick = pf_pacer_tick(&sampler->pacer, info, &weight_ns);
    if (tick != PF_TICK_NOTHING) {
        uint64_t now = pf_now();
        sampler->usage.unreported_ns += weight_ns;
        record(sampler, tick, weight_ns, now, context);
        if (PF_UNLIKELY(sampler->has_hooks))
            PF_TELL_SOURCES(on_sample, sampler);
        if (++sampler->ticks >= sampler->housekeeping_tick || now >= sampler->housekeeping_ns ||
            sampler->pacer.interval_ns != pf_signal_interval())
            pf_sampler_housekeeping(sampler, now);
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
    sampler->ticks = sampler->housekeeping_tick = sampler->handler_ns = 0;
    sampler->is_inherited[0] = sampler->is_inherited[1] = true;
    sampler->capture.memo.depth = 0;
    memset(sampler->pending, 0, sizeof sampler->pending);
    sampler->pacer.counters.totals = (struct pf_count *)(record + 1);
    pf_thread_usage_begin(&sampler->usage, record);
    sampler->is_young = pf_plan.is_deferred;
    pf_sampler_start_pacer(sampler);
    pf_kernel_timer_start(&sampler->kernel_timer);
    PF_TELL_SOURCES(sampler_start, sampler);
    sampler->has_hooks = false;
    for (const struct pf_source *const *source = pf_sources; *source; source++)
        sampler->has_hooks |= (*source)->on_sample != NULL;
    memset(sampler->trigger_ns, 0, sizeof sampler->trigger_ns);
    record->trigger = sampler->trigger = pf_pacer_trigger(&sampler->pacer);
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
        pf_kernel_timer_stop(&sampler->kernel_timer);
        if (!paused) {
            pf_sampler_start_pacer(sampler);
            pf_kernel_timer_start(&sampler->kernel_timer);
        }
    }
    PF_UNLOCK(sampler->busy);
}

void pf_sampler_silence(struct pf_sampler *sampler) {
    if (!PF_TRY_LOCK(sampler->busy))
        return;
    pf_pacer_stop(&sampler->pacer);
    pf_kernel_timer_stop(&sampler->kernel_timer);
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
        pf_kernel_timer_stop(&sampler->kernel_timer);
        PF_TELL_SOURCES(sampler_stop, sampler, false);
        pf_thread_usage_update(&sampler->usage, pf_now(), true);
        PF_ADD(pf_spool_process()->handler_ns, sampler->handler_ns);
    }
    PF_UNLOCK(sampler->busy);
}

void pf_sampler_abandon(struct pf_sampler *sampler) {
    pf_pacer_abandon(&sampler->pacer);
    sampler->kernel_timer.timer = 0;
    PF_TELL_SOURCES(sampler_stop, sampler, true);
    sampler->running = sampler->busy = false;
}
