/* Counts the SPEC's events in a thread. The first of each group is sampled, to place the counts. */
#include "events.h"

#include <string.h>

static bool is_hardware(unsigned column) {
    return pf_plan.attrs[column].type != PERF_TYPE_SOFTWARE;
}

/* The most of a column's event that a nanosecond can have, or 0 if it does not follow time. */
static uint64_t events_per_ns(const struct perf_event_attr *attr) {
    if (attr->type == PERF_TYPE_SOFTWARE)
        return attr->config == PERF_COUNT_SW_TASK_CLOCK || attr->config == PERF_COUNT_SW_CPU_CLOCK;
    const uint32_t event = (uint32_t)attr->config; /* the rest may name a PMU */
    const bool is_cycles =
        event == PERF_COUNT_HW_CPU_CYCLES || event == PERF_COUNT_HW_REF_CPU_CYCLES;
    return attr->type == PERF_TYPE_HARDWARE && is_cycles ? 3 : 0;
}

static struct perf_event_attr attr_of(const struct events *events, unsigned column) {
    struct perf_event_attr attr = pf_plan.attrs[column];
    const uint64_t per_ns = events_per_ns(&attr);
    const bool is_clock = per_ns && !is_hardware(column);
    if (pf_plan.leader[column] != column || (is_clock && events->is_intermittent))
        return attr;
    if (per_ns) {
        /* An automatic run spends most of its samples on time. */
        attr.sample_period = events->period_ns * per_ns * (observer.is_automatic ? 4 : 1);
    } else if (!observer.is_automatic) {
        attr.freq = 1; /* the kernel then adjusts the period, so no burst can flood the thread */
        attr.sample_freq = pf_max(1, PF_SECOND / events->period_ns);
    }
    return attr;
}

void counters_open(struct thread *thread) {
    struct events *events = thread->events;
    bool wants_hardware = false;
    for (unsigned column = 0; column < pf_plan.columns; column++)
        wants_hardware |= is_hardware(column);
    const bool may_take_hardware = wants_hardware && other_tools_are_absent(thread->process);
    pf_plan_complete();
    events->has_counters = true;
    for (unsigned column = 0; column < pf_plan.columns; column++) {
        const unsigned leader = pf_plan.leader[column];
        /* A counter is saved and loaded at each switch, as the clock's timer is. */
        if (leader == PF_UNUSED_COLUMN || (leader != column && !events->fds[leader]) ||
            (is_hardware(column) &&
             (!may_take_hardware || (events->is_intermittent && observer.is_automatic))))
            continue;
        if (!ring_open_event(thread, column, attr_of(events, column),
                             leader == column ? -1 : events->fds[leader]))
            continue;
        events->has_hardware |= is_hardware(column);
        events->read[column] = (struct pf_count){0};
        events->sampled[column] = 0;
    }
}

/* The time without a counter counts as enabled, so the collector scales the counts up for it. */
static void add(const struct thread *thread, unsigned column, struct pf_count now) {
    struct pf_count *before = &thread->events->read[column];
    struct pf_count *total = (struct pf_count *)(thread->record + 1) + column;
    total->value += now.value - before->value;
    total->running_ns += now.running_ns - before->running_ns;
    total->enabled_ns = pf_max(total->enabled_ns + now.enabled_ns - before->enabled_ns,
                               thread->cpu_ns - thread->cpu_before_ns);
    *before = now;
}

void counters_read(struct thread *thread) {
    const struct events *events = thread->events;
    for (unsigned leader = 0; thread->record && leader < pf_plan.columns; leader++) {
        struct pf_reading reading;
        if (pf_plan.leader[leader] != leader || !events->fds[leader] ||
            !pf_read_group(events->fds[leader], &reading))
            continue;
        uint64_t member = 0;
        for (unsigned column = leader; column < pf_plan.columns && member < reading.count; column++)
            if (pf_plan.leader[column] == leader && events->fds[column])
                add(thread, column,
                    (struct pf_count){reading.values[member++], reading.enabled_ns,
                                      reading.running_ns});
    }
}

void counters_close(struct thread *thread) {
    counters_read(thread);
    for (unsigned column = pf_plan.columns; column-- > 0;)
        ring_close_event(thread->events, column);
    thread->events->has_counters = thread->events->has_hardware = false;
}
