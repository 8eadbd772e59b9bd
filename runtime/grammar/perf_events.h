/* From an event's name to a perf event of the calling thread. */
#pragma once

#include "grammar/events.h"

#include <linux/perf_event.h>

/*
 * Fills `attr` to count `event`. False if this CPU has no encoding for it. Not for signal handlers.
 */
bool pf_perf_encode(const struct pf_event *event, struct perf_event_attr *attr);

/* Returns a descriptor, or -1 with errno. `group` is a leader's descriptor, or -1. */
int pf_perf_open(const struct perf_event_attr *attr, int group);
