/* A perf event's descriptor, kept out of the program's way. Safe in a signal handler. */
#pragma once

#include "grammar/perf_events.h"

struct pf_descriptor {
    int fd;      /* 0 while closed: an open one is never that low */
    uint64_t id; /* the kernel's, to tell ours from whatever took its number */
};

/* Opens an event that is disabled if it leads a group. One with a period and no records signals. */
bool pf_descriptor_open(struct pf_descriptor *descriptor, struct perf_event_attr attr,
                        const struct pf_descriptor *leader);

/* False once the program has closed it. */
bool pf_descriptor_is_ours(const struct pf_descriptor *descriptor);

void pf_descriptor_enable(const struct pf_descriptor *leader, bool enabled);
void pf_descriptor_set_period(const struct pf_descriptor *descriptor, uint64_t period);
void pf_descriptor_close(struct pf_descriptor *descriptor);

/* Whether a number that the program passes to libc is that of one of the runtime's events. */
bool pf_is_own_descriptor(int fd);
