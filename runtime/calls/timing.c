#include "calls/timing.h"

#include "base/real_libc.h"
#include "process/sources.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "spool/spool.h"

#include <errno.h>
#include <string.h>

enum {
    /* A check costs a system call, so only a stretch this long gets one to itself. */
    LONG_NS = 500 * 1000,
    /* The same for a calm thread: one that has not lately been off its CPU. */
    CALM_LONG_NS = 2000 * 1000,
    /*
     * Time off a CPU ends the calm for this many times as long, and for LONGEST_WARY_NS at most.
     * So the checks that calm threads skip can misplace at most 2 % of their time.
     */
    WARY_FACTOR = 50,
    LONGEST_WARY_NS = 2000 * 1000 * 1000,
    CHECK_EVERY_NS = 10 * 1000 * 1000,
    /* Reading /proc costs several more. */
    SORT_AFTER_NS = 1000 * 1000,
    DEEPEST_CALL = 256 * 1024,
};

PF_THREAD_LOCAL struct pf_timed_thread *pf_own_timed_thread;

static struct pf_timed_thread *timed_threads;
static pthread_key_t exit_key;
static bool has_exit_key;

static void release(void *data) {
    struct pf_timed_thread *timed = data;
    if (timed != pf_own_timed_thread)
        return; /* the parent's, in a forked child */
    PF_TELL_SOURCES(thread_end);
    pf_own_timed_thread = NULL;
    timed->record->state = PF_STATE_OUTSIDE; /* it may have been cancelled in a call */
    PF_UNLOCK(timed->taken);
}

bool pf_timing_begin(void) {
    const struct pf_real_libc *next = pf_real_libc();
    /* Before glibc 2.34 a program without libpthread has neither these nor threads. */
    if (!next->pthread_key_create || !next->pthread_setspecific)
        return true;
    has_exit_key = next->pthread_key_create(&exit_key, release) == 0;
    return has_exit_key;
}

void pf_timing_after_fork(void) {
    timed_threads = pf_own_timed_thread = NULL;
}

static struct pf_timed_thread *free_timed_thread(void) {
    for (struct pf_timed_thread *timed = PF_LOAD(timed_threads); timed; timed = timed->next)
        if (!PF_LOAD(timed->taken) && PF_TRY_LOCK(timed->taken))
            return timed;
    struct pf_timed_thread *timed = pf_allocate(sizeof *timed);
    if (!timed)
        return NULL;
    timed->taken = true;
    timed->next = PF_LOAD(timed_threads);
    while (!PF_SWAP_IF(timed_threads, timed->next, timed))
        ;
    return timed;
}

static void begin(struct pf_timed_thread *timed) {
    pf_ticks_choose();
    const struct pf_sampler *sampler = pf_this_sampler();
    struct pf_activity *record = pf_spool_claim(PF_SECTION_ACTIVITY);
    timed->record = record ? record : &timed->spare;
    *timed->record = (struct pf_activity){
        .edge_ticks = pf_ticks(),
        .thread = sampler && sampler->running ? sampler->number : UINT32_MAX,
    };
    timed->mpi_guard.frame = timed->io_guard.frame = NULL;
    timed->checked = (__typeof__(timed->checked)){
        .wall_ns = pf_now(),
        .cpu_ns = pf_clock(CLOCK_THREAD_CPUTIME_ID),
        .waiting_ns = pf_waiting_ns(pf_tid()),
    };
    timed->checked.wary_until_ns = timed->checked.wall_ns + LONGEST_WARY_NS;
    timed->long_ticks = pf_ticks_in(LONG_NS);
    timed->due_ticks = timed->record->edge_ticks + pf_ticks_in(CHECK_EVERY_NS);
    if (has_exit_key)
        pf_real_libc()->pthread_setspecific(exit_key, timed);
}

struct pf_timed_thread *pf_timed_thread_take(void) {
    if (!pf_records_calls || !pf_is_own_process())
        return NULL;
    int saved = errno;
    struct pf_timed_thread *timed = free_timed_thread();
    if (timed)
        begin(timed);
    errno = saved;
    return pf_own_timed_thread = timed;
}

static uint64_t sum_of_states(const uint64_t *values) {
    uint64_t sum = 0;
    for (unsigned state = 0; state < PF_STATES; state++)
        sum += values[state];
    return sum;
}

/* Adds `amount` to `totals`, in proportion to `weights`. */
static void spread(uint64_t amount, const uint64_t *weights, uint64_t *totals) {
    const uint64_t all = sum_of_states(weights);
    for (unsigned state = 0; all && state < PF_STATES; state++)
        totals[state] += (uint64_t)((double)amount * (double)weights[state] / (double)all);
}

static void sort_off_cpu(struct pf_timed_thread *timed) {
    uint64_t *unsorted = timed->checked.unsorted_ns;
    const uint64_t all = sum_of_states(unsorted);
    if (all < SORT_AFTER_NS)
        return;
    uint64_t waiting_ns = pf_max(pf_waiting_ns(pf_tid()), timed->checked.waiting_ns);
    spread(pf_min(all, waiting_ns - timed->checked.waiting_ns), unsorted,
           timed->record->waiting_ns);
    timed->checked.waiting_ns = waiting_ns;
    memset(unsorted, 0, sizeof timed->checked.unsorted_ns);
}

static void choose_long(struct pf_timed_thread *timed, uint64_t wall_ns, uint64_t off_ns) {
    uint64_t *until_ns = &timed->checked.wary_until_ns;
    *until_ns =
        pf_min(pf_max(*until_ns, wall_ns) + WARY_FACTOR * off_ns, wall_ns + LONGEST_WARY_NS);
    timed->long_ticks = pf_ticks_in(*until_ns - wall_ns > LONG_NS ? LONG_NS : CALM_LONG_NS);
}

void pf_timing_check(struct pf_timed_thread *timed, uint64_t now, uint64_t stretch) {
    struct pf_activity *record = timed->record;
    const unsigned current = record->state % PF_STATES;
    int saved = errno;
    uint64_t cpu_ns = pf_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t wall_ns = pf_now();
    uint64_t off_ns =
        pf_ticks_between(cpu_ns - timed->checked.cpu_ns, wall_ns - timed->checked.wall_ns);
    /*
     * A long stretch takes all of it that it can hold. Brief ones share the rest by their length.
     */
    uint64_t brief[PF_STATES];
    uint64_t found[PF_STATES] = {0};
    for (unsigned state = 0; state < PF_STATES; state++) {
        brief[state] = pf_ticks_between(timed->checked.ticks[state], record->ticks[state]);
        timed->checked.ticks[state] = record->ticks[state];
    }
    if (stretch > pf_ticks_in(LONG_NS)) {
        found[current] = pf_min(off_ns, (uint64_t)((double)stretch * pf_tick_ns));
        brief[current] = pf_ticks_between(stretch, brief[current]);
    }
    spread(off_ns - found[current], brief, found);
    for (unsigned state = 0; state < PF_STATES; state++) {
        record->off_cpu_ns[state] += found[state];
        timed->checked.unsorted_ns[state] += found[state];
    }
    sort_off_cpu(timed);
    choose_long(timed, wall_ns, off_ns);
    timed->checked.cpu_ns = cpu_ns;
    timed->checked.wall_ns = wall_ns;
    if (now > timed->due_ticks && pf_records_calls)
        pf_ticks_calibrate();
    timed->due_ticks = now + pf_ticks_in(CHECK_EVERY_NS);
    errno = saved;
}

bool pf_guard_is_above(const struct pf_guard *guard, const uintptr_t *frame) {
    const uintptr_t outer = (uintptr_t)guard->frame;
    const uintptr_t inner = (uintptr_t)frame;
    const struct pf_sampler *sampler = pf_this_sampler();
    const struct pf_stack_bounds *stack = sampler ? &sampler->capture.unwinder.bounds : NULL;
    if (!stack || outer < stack->floor || outer >= stack->high)
        return outer > inner && outer - inner < DEEPEST_CALL; /* on a stack that may be gone */
    /* A signal handler on a stack of its own is inside whatever it interrupted. */
    bool is_elsewhere = inner < stack->floor || inner >= stack->high;
    return (is_elsewhere || outer > inner) && guard->frame[1] == guard->return_address;
}
