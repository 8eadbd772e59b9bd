#include "sources/mpi/windows.h"

#include "sources/mpi/library.h"
#include "spool/spool.h"

enum {
    FIRST_PERIOD_BITS = 24,
    /* The windows, with their collectives, then take up to 85 % of the records. */
    RECORDS_PER_QUOTA = 85,
    LEAST_QUOTA = PF_MPI_COLLECTIVES_PART,
    RESIDENT_BYTES = 256 * 1024,
};

struct counts {
    uint32_t operations, collectives;
};

static struct {
    bool is_locked;
    uint64_t epoch_ns, first_ns; /* the second is in Unix time */
    unsigned bits, period;       /* the newest period, numbered from the first */
    struct counts posted;
    struct counts before[PF_MPI_PERIODS]; /* each period's start */
    /* These are set once the section is full. */
    struct pf_mpi_windows *windows;
    uint64_t records, hand;
    uint32_t quota;
} state;

static uint64_t period_of(uint64_t instant_ns) {
    const uint64_t unix_ns = pf_max(instant_ns + state.epoch_ns, state.first_ns);
    return (unix_ns >> state.bits) - (state.first_ns >> state.bits);
}

static void double_period(void) {
    const unsigned odd = state.first_ns >> state.bits & 1;
    state.period = (state.period + odd) / 2;
    for (unsigned period = 1; period <= state.period; period++)
        state.before[period] = state.before[2 * period - odd];
    state.bits++;
    if (state.windows)
        state.windows->period_bits = state.bits;
}

/* Another thread may have begun a later period meanwhile. The event then counts as its first. */
static void move_to(struct pf_mpi_event *event) {
    if (!state.bits) {
        state.epoch_ns = pf_spool_process()->epoch_ns;
        state.first_ns = event->posted_ns + state.epoch_ns;
        state.bits = FIRST_PERIOD_BITS;
    }
    while (period_of(event->posted_ns) >= PF_MPI_PERIODS)
        double_period();
    const uint64_t period = period_of(event->posted_ns);
    if (period < state.period)
        event->posted_ns =
            (((state.first_ns >> state.bits) + state.period) << state.bits) - state.epoch_ns;
    while (state.period < period)
        state.before[++state.period] = state.posted;
}

static bool is_in_window(const struct pf_mpi_event *event, unsigned kind) {
    const struct counts *before = &state.before[pf_min(period_of(event->posted_ns), state.period)];
    return event->ordinal - before->operations < state.quota ||
           (kind >= PF_POST_COLLECTIVE &&
            event->sequence - before->collectives < state.quota / PF_MPI_COLLECTIVES_PART);
}

/* Goes round the section to a record that no window needs, and that no request points to. */
static struct pf_mpi_event *reuse_record(void) {
    for (uint64_t tries = 0; tries < state.records; tries++) {
        struct pf_mpi_event *old = pf_spool_record(PF_SECTION_MPI_EVENT, state.hand);
        state.hand = (state.hand + 1) % state.records;
        const uintptr_t behind = ((uintptr_t)old / RESIDENT_BYTES - 1) * RESIDENT_BYTES;
        if ((uintptr_t)old % RESIDENT_BYTES < sizeof *old &&
            behind >= (uintptr_t)pf_spool_record(PF_SECTION_MPI_EVENT, 0))
            pf_syscall(madvise, behind, RESIDENT_BYTES, MADV_DONTNEED);
        if (PF_LOAD(old->ended_ns) && !is_in_window(old, old->kind))
            return old;
    }
    return NULL;
}

static void begin_windows(void) {
    state.records = pf_spool_count(PF_SECTION_MPI_EVENT);
    state.quota = (uint32_t)(state.records / RECORDS_PER_QUOTA);
    state.windows = state.quota >= LEAST_QUOTA ? pf_spool_record(PF_SECTION_MPI_WINDOWS, 0) : NULL;
    if (state.windows)
        *state.windows = (struct pf_mpi_windows){state.bits, state.quota};
}

static struct pf_mpi_event *record_for(const struct pf_mpi_event *event, enum pf_post_kind kind) {
    struct pf_mpi_event *record =
        state.windows ? NULL : pf_spool_try_claim(PF_SECTION_MPI_EVENT, 1);
    if (!record && !state.windows && pf_spool_count(PF_SECTION_MPI_WINDOWS))
        begin_windows();
    if (state.windows && !is_in_window(event, kind))
        return NULL;
    if (state.windows)
        record = reuse_record();
    /* A claim that fails is counted as lost, and that ends the recording. */
    return record ?: pf_spool_claim(PF_SECTION_MPI_EVENT);
}

struct pf_mpi_event *pf_windows_add(enum pf_post_kind kind, struct pf_mpi_event event) {
    pf_mpi_lock(&state.is_locked);
    if (!state.bits) /* now, since it may be a full disk that makes it needed */
        pf_spool_try_claim(PF_SECTION_MPI_WINDOWS, 1);
    move_to(&event);
    event.ordinal = state.posted.operations++;
    if (kind >= PF_POST_COLLECTIVE)
        event.sequence = state.posted.collectives++;
    struct pf_mpi_event *record = record_for(&event, kind);
    if (record)
        *record = event;
    PF_UNLOCK(state.is_locked);
    return record;
}
