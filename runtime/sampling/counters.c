/* Runs in a signal handler. */
#include "sampling/counters.h"

#include "base/system.h"

bool pf_counters_open(struct pf_counters *counters, uint64_t period) {
    for (unsigned column = 0; column < pf_plan.columns; column++) {
        struct perf_event_attr attr = pf_plan.attrs[column];
        unsigned leader = pf_plan.leader[column];
        attr.sample_period = column == 0 ? period : 0;
        counters->last[column] = (struct pf_count){0};
        if (leader != PF_UNUSED_COLUMN &&
            !pf_descriptor_open(&counters->events[column], attr,
                                leader == column ? NULL : &counters->events[leader])) {
            pf_counters_close(counters);
            return false;
        }
    }
    for (unsigned column = 0; column < pf_plan.columns; column++)
        if (pf_plan.leader[column] == column)
            pf_descriptor_enable(&counters->events[column], true);
    return true;
}

PF_HOT void pf_counters_read(struct pf_counters *counters, unsigned first, unsigned end,
                             uint64_t *deltas) {
    for (unsigned leader = first; leader < end; leader++) {
        struct pf_reading reading;
        if (pf_plan.leader[leader] != leader || !counters->events[leader].fd ||
            !pf_read_group(counters->events[leader].fd, &reading))
            continue;
        unsigned member = 0;
        for (unsigned column = leader; column < pf_plan.columns && member < reading.count;
             column++) {
            if (pf_plan.leader[column] != leader)
                continue;
            struct pf_count now = {reading.values[member++], reading.enabled_ns,
                                   reading.running_ns};
            struct pf_count *last = &counters->last[column];
            deltas[column] += now.value - last->value;
            PF_ADD(counters->totals[column].value, now.value - last->value);
            PF_ADD(counters->totals[column].enabled_ns, now.enabled_ns - last->enabled_ns);
            PF_ADD(counters->totals[column].running_ns, now.running_ns - last->running_ns);
            *last = now;
        }
    }
}

bool pf_counters_are_ours(const struct pf_counters *counters) {
    for (unsigned column = 0; column < pf_plan.columns; column++)
        if (counters->events[column].fd && !pf_descriptor_is_ours(&counters->events[column]))
            return false;
    return true;
}

void pf_counters_close(struct pf_counters *counters) {
    for (unsigned column = pf_plan.columns; column-- > 0;)
        pf_descriptor_close(&counters->events[column]);
}
