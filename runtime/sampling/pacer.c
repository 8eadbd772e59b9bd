/* Runs in a signal handler. */
#include "sampling/pacer.h"

#include "base/signal_mask.h"
#include "base/system.h"

enum {
    /* The calling thread's user time, in the kernel's encoding of CPU clocks. */
    USER_TIME_CLOCK = -3,
    /* A slow tick (this many intervals, and WATCH_NS at least) checks that samples still come. */
    WATCH_INTERVALS = 8,
    WATCH_NS = 100 * 1000 * 1000,
    /* The handler must not overflow the event by itself, nor a page fault signal on each retry. */
    LEAST_HARDWARE_PERIOD = 10000,
    LEAST_SOFTWARE_PERIOD = 8,
    /* Context switches for each second on a CPU, judged over JUDGED_NS at least. */
    MANY_SWITCHES = 20000,
    FEW_SWITCHES = 15000,
    JUDGED_NS = 20 * 1000 * 1000,
};

static const char timer_mark;

PF_HOT bool pf_pacer_sent(const siginfo_t *info) {
    return info->si_code == POLL_IN ||
           (info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_mark);
}

/* A thread that lives for a tenth of a period must be sampled one time in ten, not never. */
static uint64_t random_part(uint64_t period) {
    /* It repeats until its first signal is handled, so it may not be very short. */
    const uint64_t margin = pf_min(period / 32, 32000);
    return margin + (pf_mix(pf_now()) >> 16) % pf_max(1, period - 2 * margin) + 1;
}

static uint64_t user_time_ns(void) {
    struct rusage usage;
    pf_syscall(getrusage, RUSAGE_THREAD, &usage);
    return pf_nanoseconds(usage.ru_utime);
}

static void set_timer(struct pf_pacer *pacer) {
    uint64_t ns = pacer->interval_ns;
    if (pacer->pace == PF_PACE_TIMER)
        pacer->timed_until_ns = user_time_ns();
    else
        ns = pf_max(WATCH_NS, ns * WATCH_INTERVALS);
    uint64_t first = pacer->pace == PF_PACE_TIMER ? random_part(ns) : ns;
    struct itimerspec times = {{(time_t)(ns / PF_SECOND), (long)(ns % PF_SECOND)},
                               {(time_t)(first / PF_SECOND), (long)(first % PF_SECOND)}};
    pacer->timer_ns = ns;
    if (pacer->timer)
        pf_syscall(timer_settime, pacer->timer - 1, 0, &times, NULL);
}

int pf_pacer_create_timer(clockid_t clock) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = PF_SAMPLE_SIGNAL};
    event.sigev_value.sival_ptr = (void *)&timer_mark;
    event._sigev_un._tid = pf_sampled_tid;
    int id = 0;
    return pf_syscall(timer_create, clock, &event, &id) == 0 ? id + 1 : 0;
}

static bool open_clock(struct pf_pacer *pacer) {
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = random_part(pacer->interval_ns),
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    if (!pf_descriptor_open(&pacer->clock, attr, NULL))
        return false;
    pf_descriptor_enable(&pacer->clock, true);
    return true;
}

static uint64_t least_period(void) {
    return pf_plan.attrs[0].type == PERF_TYPE_SOFTWARE ? LEAST_SOFTWARE_PERIOD
                                                       : LEAST_HARDWARE_PERIOD;
}

static void take_baseline(struct pf_pacer *pacer) {
    pacer->user_ns = user_time_ns();
    pacer->cpu_ns = pf_clock(CLOCK_THREAD_CPUTIME_ID);
    pacer->events = 0;
    pacer->recent_user_ns = pacer->recent_cycles = 0;
    pacer->ns_per_cycle = 0.5;
}

void pf_pacer_start(struct pf_pacer *pacer, enum pf_pace best, uint64_t interval_ns) {
    const enum pf_lead lead = pf_plan_lead_signals() ? pf_plan.lead : PF_LEAD_NOTHING;
    bool by_cycles = best == PF_PACE_CYCLES && lead == PF_LEAD_CYCLES;
    pacer->interval_ns = interval_ns;
    pacer->is_first = true;
    pacer->heard = pacer->resting = false;
    pacer->switches_cpu_ns = 0;
    pacer->silences = 0;
    /* A first guess, which the reviews correct: 2 GHz, or an event each nanosecond or 10 µs. */
    pacer->period = 0;
    if (by_cycles)
        pacer->period = 2 * interval_ns;
    else if (lead == PF_LEAD_OTHER)
        pacer->period =
            pf_max(least_period(),
                   least_period() == LEAST_SOFTWARE_PERIOD ? interval_ns / 10000 : interval_ns);
    if (pacer->period)
        take_baseline(pacer);
    if (!pf_counters_open(&pacer->counters, by_cycles ? random_part(pacer->period) : pacer->period))
        pacer->period = 0;
    pacer->timer = pf_pacer_create_timer(USER_TIME_CLOCK);
    if (by_cycles && pacer->period)
        pacer->pace = PF_PACE_CYCLES;
    else if (best <= PF_PACE_TASK_CLOCK && open_clock(pacer))
        pacer->pace = PF_PACE_TASK_CLOCK;
    else
        pacer->pace = pacer->timer ? PF_PACE_TIMER : PF_PACE_STOPPED;
    set_timer(pacer);
}

void pf_pacer_start_bare(struct pf_pacer *pacer, uint64_t interval_ns) {
    *pacer =
        (struct pf_pacer){.interval_ns = interval_ns, .counters.totals = pacer->counters.totals};
    pacer->timer = pf_pacer_create_timer(USER_TIME_CLOCK);
    pacer->pace = pacer->timer ? PF_PACE_TIMER : PF_PACE_STOPPED;
    set_timer(pacer);
}

void pf_pacer_abandon(struct pf_pacer *pacer) {
    pf_descriptor_close(&pacer->clock);
    pf_counters_close(&pacer->counters);
    pacer->timer = 0;
    pacer->period = 0;
    pacer->pace = PF_PACE_STOPPED;
}

void pf_pacer_stop(struct pf_pacer *pacer) {
    if (pacer->timer)
        pf_syscall(timer_delete, pacer->timer - 1);
    pf_pacer_abandon(pacer);
}

void pf_pacer_mute_overflow(const struct pf_pacer *pacer) {
    const struct pf_descriptor lead = pacer->counters.events[0];
    if (!pf_plan_lead_signals() && pf_descriptor_is_ours(&lead))
        pf_syscall(fcntl, lead.fd, F_SETFL, 0);
}

static const struct pf_descriptor *pacing_event(const struct pf_pacer *pacer) {
    return pacer->pace == PF_PACE_CYCLES ? &pacer->counters.events[0] : &pacer->clock;
}

/*
 * The thread ran for a while and no sample came. The program may have closed every descriptor, as
 * daemons do; or the event opens and never interrupts, as in some virtual machines.
 */
static bool watch(struct pf_pacer *pacer) {
    bool silent = !pacer->heard;
    bool closed = (pacer->period && !pf_plan_lead_signals()) ||
                  !pf_counters_are_ours(&pacer->counters) ||
                  (silent && !pf_descriptor_is_ours(pacing_event(pacer)));
    pacer->heard = false;
    pacer->silences = silent ? pacer->silences + 1 : 0;
    if (closed || pacer->silences >= 2) {
        enum pf_pace next = closed ? pacer->pace : pacer->pace + 1;
        pf_pacer_stop(pacer);
        pf_pacer_start(pacer, pacer->resting ? PF_PACE_TASK_CLOCK : next, pacer->interval_ns);
    }
    return silent;
}

/*
 * The timer's clock counts only the kernel's ticks that find the thread running. On a shared core a
 * thread can miss most of them, so a sample also takes the user time that no earlier one stands
 * for.
 */
static uint64_t with_missed_ticks(struct pf_pacer *pacer, uint64_t weight_ns) {
    const uint64_t before_ns = pacer->timed_until_ns;
    pacer->timed_until_ns = pf_max(before_ns + weight_ns, user_time_ns());
    return pacer->timed_until_ns - before_ns;
}

PF_HOT enum pf_tick pf_pacer_tick(struct pf_pacer *pacer, const siginfo_t *info,
                                  uint64_t *weight_ns) {
    if (pacer->pace == PF_PACE_STOPPED)
        return PF_TICK_NOTHING;
    if (info->si_code == SI_TIMER) {
        if (info->si_timerid + 1 != pacer->timer) /* one that has been deleted since */
            return PF_TICK_NOTHING;
        /* The kernel checks CPU timers only at its own tick, and reports the rest as overruns. */
        *weight_ns = pacer->timer_ns * (1 + (uint64_t)info->si_overrun);
        if (pacer->pace == PF_PACE_TIMER) {
            *weight_ns = with_missed_ticks(pacer, *weight_ns);
            pacer->heard = true;
        }
        return watch(pacer) || pacer->pace == PF_PACE_TIMER ? PF_TICK_TIME : PF_TICK_NOTHING;
    }
    if (info->si_fd != pacing_event(pacer)->fd)
        return pacer->period && info->si_fd == pacer->counters.events[0].fd ? PF_TICK_EVENT
                                                                            : PF_TICK_NOTHING;
    bool by_cycles = pacer->pace == PF_PACE_CYCLES;
    if (pacer->is_first)
        pf_descriptor_set_period(pacing_event(pacer),
                                 by_cycles ? pacer->period : pacer->interval_ns);
    pacer->is_first = false;
    pacer->heard = true;
    *weight_ns =
        by_cycles ? (uint64_t)((double)pacer->period * pacer->ns_per_cycle) : pacer->interval_ns;
    return PF_TICK_TIME;
}

/*
 * Only user cycles are counted, so a cycle's length is user time over cycles. That holds under
 * multiplexing and a changing frequency too. The kernel splits CPU time into user and system by its
 * ticks, so the ratio is averaged over many of them.
 */
static void calibrate(struct pf_pacer *pacer, uint64_t cycles, uint64_t user_ns) {
    const double fading = 0.95;
    pacer->recent_user_ns = pacer->recent_user_ns * fading + (double)(user_ns - pacer->user_ns);
    pacer->recent_cycles = pacer->recent_cycles * fading + (double)cycles;
    pacer->user_ns = user_ns;
    if (pacer->recent_user_ns > 0 && pacer->recent_cycles > 0)
        pacer->ns_per_cycle = pacer->recent_user_ns / pacer->recent_cycles;
}

static void adjust_period(struct pf_pacer *pacer, uint64_t user_ns) {
    uint64_t cpu_ns = pf_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t events = pacer->counters.last[0].value - pacer->events;
    if (cpu_ns - pacer->cpu_ns < pacer->interval_ns / 2)
        return;
    if (pacer->pace == PF_PACE_CYCLES)
        calibrate(pacer, events, user_ns);
    double wanted = (double)events * (double)pacer->interval_ns / (double)(cpu_ns - pacer->cpu_ns);
    /* Two signals that come together merge, so an event that the clock paces must not keep step. */
    if (pacer->pace != PF_PACE_CYCLES)
        wanted *= 1.07;
    uint64_t period = pf_max(least_period(), pf_max(pacer->period / 8, (uint64_t)wanted));
    pacer->events += events;
    pacer->cpu_ns = cpu_ns;
    if (period > pacer->period + pacer->period / 32 ||
        period < pacer->period - pacer->period / 32) {
        pacer->period = period;
        pf_descriptor_set_period(&pacer->counters.events[0], period);
    }
}

/*
 * The kernel stops and restarts the clock's hardware timer at each context switch, which takes 5 µs
 * in a virtual machine. That would halve the speed of ranks that share a core and yield to each
 * other. The CPU-time timer costs a switch nothing, so it stands in while there are many.
 */
static void avoid_switch_overhead(struct pf_pacer *pacer, const struct pf_thread_usage *usage) {
    uint64_t cpu_ns = usage->user_ns + usage->system_ns;
    uint64_t spent_ns = cpu_ns - pacer->switches_cpu_ns;
    if (pacer->switches_cpu_ns && spent_ns < JUDGED_NS)
        return;
    uint64_t rate =
        pacer->switches_cpu_ns ? (usage->switches - pacer->switches) * PF_SECOND / spent_ns : 0;
    pacer->switches = usage->switches;
    pacer->switches_cpu_ns = cpu_ns;
    bool rest = rate > (pacer->resting ? FEW_SWITCHES : MANY_SWITCHES);
    if (rest == pacer->resting || !pacer->timer || !pf_descriptor_is_ours(&pacer->clock))
        return;
    pacer->resting = rest;
    pacer->pace = rest ? PF_PACE_TIMER : PF_PACE_TASK_CLOCK;
    pf_descriptor_enable(&pacer->clock, !rest);
    set_timer(pacer);
}

void pf_pacer_review(struct pf_pacer *pacer, uint64_t interval_ns,
                     const struct pf_thread_usage *usage) {
    if (interval_ns != pacer->interval_ns) {
        pacer->interval_ns = interval_ns;
        if (pf_descriptor_is_ours(&pacer->clock))
            pf_descriptor_set_period(&pacer->clock, interval_ns);
        set_timer(pacer);
    }
    if (pacer->period)
        adjust_period(pacer, usage->user_ns);
    avoid_switch_overhead(pacer, usage);
}

enum pf_sample_trigger pf_pacer_trigger(const struct pf_pacer *pacer) {
    if (pacer->period)
        return PF_TRIGGER_EVENT;
    if (pacer->pace == PF_PACE_STOPPED)
        return PF_TRIGGER_NONE;
    return pacer->pace == PF_PACE_TIMER ? PF_TRIGGER_TIMER : PF_TRIGGER_TASK_CLOCK;
}
