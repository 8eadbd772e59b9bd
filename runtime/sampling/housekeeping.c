/* Runs in a signal handler. */
#include "sampling/housekeeping.h"

#include "process/modules.h"
#include "sampling/rate.h"
#include "spool/step.h"

enum {
    GAP_TICKS = 32,
    /* Housekeeping costs as much as 20 samples, so at low rates it thins out as a thread ages. */
    SHORTEST_GAP_NS = 100 * 1000 * 1000,
    LONGEST_GAP_NS = 500 * 1000 * 1000,
    SAMPLES_PER_GAP = 50,
    YOUNG_NS = 100 * 1000 * 1000,
    /* The kernel ticks at 100 Hz at least. A timer that rides on its tick costs no interrupt. */
    TICK_NS = 9 * 1000 * 1000,
};

void pf_sampler_start_pacer(struct pf_sampler *sampler) {
    const bool rides_tick = pf_plan.is_deferred && pf_plan.interval_ns >= TICK_NS;
    if (sampler->is_young)
        pf_pacer_start_bare(&sampler->pacer, pf_signal_interval());
    else
        pf_pacer_start(&sampler->pacer, rides_tick ? PF_PACE_TIMER : PF_PACE_CYCLES,
                       pf_signal_interval());
}

static void open_deferred_events(struct pf_sampler *sampler) {
    const uint64_t spent_ns = sampler->usage.record->user_ns + sampler->usage.record->system_ns;
    if (spent_ns < YOUNG_NS || !pf_plan_complete())
        return;
    sampler->is_young = false;
    pf_pacer_stop(&sampler->pacer);
    pf_sampler_start_pacer(sampler);
    sampler->housekeeping_tick = sampler->ticks = 0;
    /* So that its counts are scaled up for the time that they missed. */
    for (unsigned column = 0; column < pf_plan.columns; column++)
        PF_ADD(sampler->pacer.counters.totals[column].enabled_ns, spent_ns);
}

void pf_sampler_housekeeping(struct pf_sampler *sampler, uint64_t now) {
    /* It comes sooner while an event's period is still a guess. */
    sampler->housekeeping_tick =
        sampler->pacer.period ? sampler->ticks + pf_min(sampler->ticks, GAP_TICKS) : UINT64_MAX;
    const uint64_t rarest = pf_min(SAMPLES_PER_GAP * pf_plan.interval_ns, LONGEST_GAP_NS);
    const uint64_t age_ns = now - sampler->usage.record->started_ns;
    sampler->housekeeping_ns = now + pf_max(SHORTEST_GAP_NS, pf_min(age_ns / 4, rarest));
    enum pf_sample_trigger trigger = pf_pacer_trigger(&sampler->pacer);
    uint64_t user_ns = sampler->usage.user_ns;
    pf_thread_usage_update(&sampler->usage, now, false);
    sampler->trigger_ns[trigger] += sampler->usage.user_ns - user_ns;
    if (sampler->trigger_ns[trigger] >= sampler->trigger_ns[sampler->trigger])
        sampler->usage.record->trigger = sampler->trigger = trigger;
    if (pf_plan.lead == PF_LEAD_OTHER)
        pf_counters_read(&sampler->pacer.counters, 0, 1, sampler->pending);
    pf_pacer_review(&sampler->pacer, pf_signal_interval(), &sampler->usage);
    PF_ADD(pf_spool_process()->handler_ns, sampler->handler_ns);
    sampler->handler_ns = 0;
    pf_process_usage_update(now, false);
    pf_modules_refresh_rarely(now);
    if (pf_plan.is_deferred && !pf_step_is_brief(0))
        pf_spool_keep();
    if (sampler->is_young)
        open_deferred_events(sampler);
}
