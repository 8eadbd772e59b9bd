/*
 * Reading the clock twice costs more than a poll that finds nothing. So in a tight run of those,
 * a few are timed, and the time of the rest is divided between the polls and the gaps as theirs
 * was. The kernel's coarse clock, which is cheap, shows any poll or gap that is long after all.
 */
#pragma once

#include "base/coarse_clock.h"
#include "calls/timing.h"
#include "sources/mpi/tally.h"

struct pf_polls {
    const void *entry; /* the call that is being repeated */
    struct pf_mpi_row *row;
    unsigned allowed; /* how many may go untimed in this run; 0 outside one */
    unsigned timed, untimed, wanted;
    uint64_t coarse_stamp;
    uint64_t inside, outside; /* the ticks of those that were timed, and of the gaps before them */
    /* With `waits`, all are timed, and a run of them is one wait. */
    uint64_t began, run_inside;
};

PF_INLINE bool pf_polls_skip_clock(const struct pf_polls *polls, const void *entry) {
    return PF_LIKELY(polls->untimed < polls->allowed) && PF_LIKELY(polls->entry == entry) &&
           PF_LIKELY(pf_coarse_stamp() == polls->coarse_stamp);
}

/* Books the time of those that went untimed. What is left over stays with the current state. */
void pf_polls_settle(struct pf_polls *polls, struct pf_timed_thread *timed);

/* After one that was timed, and found nothing. */
void pf_polls_note(struct pf_polls *polls, const void *entry, struct pf_mpi_row *row, uint64_t gap,
                   uint64_t ticks);

/* With `waits`: when the waiting began that a call, which starts now, is part of. */
uint64_t pf_polls_began(struct pf_polls *polls, const struct pf_activity *activity, bool is_poll,
                        uint64_t gap);
