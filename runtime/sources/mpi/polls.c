#include "sources/mpi/polls.h"

#include "sources/mpi/source.h"

enum {
    TIMED = 8,
    UNTIMED = 1024,
    TIMED_AFTER_SURPRISE = 256,
    TIGHT_NS = 1000, /* a poll and its gap */
    INTERRUPT_NS = 100 * 1000,
    LONGEST_GAP_NS = 10 * 1000 * 1000,
};

void pf_polls_settle(struct pf_polls *polls, struct pf_timed_thread *timed) {
    struct pf_activity *activity = timed->record;
    const bool ran_out = polls->untimed == polls->allowed;
    if (polls->untimed) {
        const uint64_t period = polls->inside + polls->outside + 1;
        const uint64_t expected = period * polls->untimed / polls->timed;
        const uint64_t passed = pf_ticks_between(activity->edge_ticks, pf_ticks());
        /* Where nothing ended the run, a little more than expected is an interrupt's doing. */
        const uint64_t covered =
            passed < expected + (ran_out ? pf_ticks_in(INTERRUPT_NS) : 0) ? passed : expected;
        const uint64_t each = covered * polls->inside / period / polls->untimed;
        pf_row_add_time(polls->row, each, polls->untimed);
        activity->ticks[PF_STATE_MPI] += each * polls->untimed;
        activity->ticks[PF_STATE_OUTSIDE] += covered - each * polls->untimed;
        activity->edge_ticks += covered;
        polls->wanted = ran_out && passed > 2 * expected ? TIMED_AFTER_SURPRISE : 0;
    }
    polls->entry = NULL;
    polls->allowed = polls->untimed = 0;
}

void pf_polls_note(struct pf_polls *polls, const void *entry, struct pf_mpi_row *row, uint64_t gap,
                   uint64_t ticks) {
    polls->run_inside += ticks;
    if (polls->entry != entry) { /* the gap before the first is no part of the run */
        polls->entry = entry;
        polls->row = row;
        polls->inside = polls->outside = polls->timed = 0;
        return;
    }
    polls->inside += ticks;
    polls->outside += gap;
    if (++polls->timed < TIMED + polls->wanted)
        return;
    if (!pf_mpi_recording.waits &&
        polls->inside + polls->outside < polls->timed * pf_ticks_in(TIGHT_NS)) {
        pf_coarse_clock_find();
        polls->allowed = UNTIMED;
        polls->coarse_stamp = pf_coarse_stamp();
    } else {
        polls->entry = NULL;
    }
}

uint64_t pf_polls_began(struct pf_polls *polls, const struct pf_activity *activity, bool is_poll,
                        uint64_t gap) {
    const uint64_t now = activity->edge_ticks;
    /* A program that works between its polls is not waiting. */
    if (!is_poll || !activity->fruitless || gap > LONGEST_GAP_NS ||
        now - polls->began > 4 * polls->run_inside + INTERRUPT_NS) {
        polls->began = now;
        polls->run_inside = 0;
    }
    return polls->began;
}
