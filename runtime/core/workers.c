#include "core/workers.h"

#include "core/lifecycle.h"
#include "core/next.h"
#include "core/threads.h"
#include "probes/calls.h"
#include "spool/spool.h"

#include <errno.h>

enum {
    /* A check costs a system call, so only a stretch this long gets one to itself. */
    LONG_NS = 500 * 1000,
    CHECK_EVERY_NS = 10 * 1000 * 1000,
    /* Reading /proc costs several more. */
    SORT_AFTER_NS = 1000 * 1000,
    DEEPEST_CALL = 256 * 1024,
};

PF_THREAD_LOCAL struct pf_worker *pf_this_worker;

static struct pf_worker *workers;
static pthread_key_t exit_key;
static bool has_exit_key;

static void release(void *data) {
    struct pf_worker *worker = data;
    if (worker != pf_this_worker)
        return; /* the parent's, in a forked child */
    pf_probes_end_thread();
    pf_this_worker = NULL;
    worker->record->state = PF_STATE_OUTSIDE; /* it may have been cancelled in a call */
    PF_UNLOCK(worker->taken);
}

bool pf_workers_begin(void) {
    const struct pf_next *next = pf_next();
    /* Before glibc 2.34 a program without libpthread has neither these nor threads. */
    if (!next->pthread_key_create || !next->pthread_setspecific)
        return true;
    has_exit_key = next->pthread_key_create(&exit_key, release) == 0;
    return has_exit_key;
}

void pf_workers_after_fork(void) {
    workers = pf_this_worker = NULL;
}

static struct pf_worker *free_worker(void) {
    for (struct pf_worker *worker = PF_LOAD(workers); worker; worker = worker->next)
        if (!PF_LOAD(worker->taken) && PF_TRY_LOCK(worker->taken))
            return worker;
    struct pf_worker *worker = pf_allocate(sizeof *worker);
    if (!worker)
        return NULL;
    worker->taken = true;
    worker->next = PF_LOAD(workers);
    while (!PF_SWAP_IF(workers, worker->next, worker))
        ;
    return worker;
}

static void begin(struct pf_worker *worker) {
    pf_ticks_choose();
    const struct pf_sampler *sampler = pf_this_sampler();
    struct pf_activity *record = pf_spool_claim(PF_SECTION_ACTIVITY);
    worker->record = record ? record : &worker->spare;
    *worker->record = (struct pf_activity){
        .edge_ticks = pf_ticks(),
        .thread = sampler && sampler->running ? sampler->number : UINT32_MAX,
    };
    worker->mpi_guard.frame = worker->io_guard.frame = NULL;
    worker->checked = (__typeof__(worker->checked)){
        .wall_ns = pf_now(),
        .cpu_ns = pf_clock(CLOCK_THREAD_CPUTIME_ID),
        .waiting_ns = pf_waiting_ns(pf_tid()),
    };
    worker->long_ticks = pf_ticks_in(LONG_NS);
    worker->due_ticks = worker->record->edge_ticks + pf_ticks_in(CHECK_EVERY_NS);
    if (has_exit_key)
        pf_next()->pthread_setspecific(exit_key, worker);
}

struct pf_worker *pf_worker_take(void) {
    if (!pf_recording.calls || !pf_is_own_process())
        return NULL;
    int saved = errno;
    struct pf_worker *worker = free_worker();
    if (worker)
        begin(worker);
    errno = saved;
    return pf_this_worker = worker;
}

/* Adds `amount` to `totals`, in proportion to `weights`. */
static void spread(uint64_t amount, const uint64_t *weights, uint64_t *totals) {
    uint64_t all = weights[0] + weights[1] + weights[2];
    for (unsigned state = 0; all && state < PF_STATES; state++)
        totals[state] += (uint64_t)((double)amount * (double)weights[state] / (double)all);
}

static void sort_off_cpu(struct pf_worker *worker) {
    uint64_t *unsorted = worker->checked.unsorted_ns;
    uint64_t all = unsorted[0] + unsorted[1] + unsorted[2];
    if (all < SORT_AFTER_NS)
        return;
    uint64_t waiting_ns = pf_max(pf_waiting_ns(pf_tid()), worker->checked.waiting_ns);
    spread(pf_min(all, waiting_ns - worker->checked.waiting_ns), unsorted,
           worker->record->waiting_ns);
    worker->checked.waiting_ns = waiting_ns;
    unsorted[0] = unsorted[1] = unsorted[2] = 0;
}

void pf_worker_check(struct pf_worker *worker, uint64_t now, uint64_t stretch) {
    struct pf_activity *record = worker->record;
    const unsigned current = record->state % PF_STATES;
    int saved = errno;
    uint64_t cpu_ns = pf_clock(CLOCK_THREAD_CPUTIME_ID);
    uint64_t wall_ns = pf_now();
    uint64_t off_ns =
        pf_ticks_between(cpu_ns - worker->checked.cpu_ns, wall_ns - worker->checked.wall_ns);
    /* A long stretch takes all of it that it can hold. Brief ones share the rest by their length.
     */
    uint64_t brief[PF_STATES];
    uint64_t found[PF_STATES] = {0};
    for (unsigned state = 0; state < PF_STATES; state++) {
        brief[state] = pf_ticks_between(worker->checked.ticks[state], record->ticks[state]);
        worker->checked.ticks[state] = record->ticks[state];
    }
    if (stretch > worker->long_ticks) {
        found[current] = pf_min(off_ns, (uint64_t)((double)stretch * pf_tick_ns));
        brief[current] = pf_ticks_between(stretch, brief[current]);
    }
    spread(off_ns - found[current], brief, found);
    for (unsigned state = 0; state < PF_STATES; state++) {
        record->off_cpu_ns[state] += found[state];
        worker->checked.unsorted_ns[state] += found[state];
    }
    sort_off_cpu(worker);
    worker->checked.cpu_ns = cpu_ns;
    worker->checked.wall_ns = wall_ns;
    if (now > worker->due_ticks && pf_recording.calls)
        pf_ticks_calibrate();
    worker->due_ticks = now + pf_ticks_in(CHECK_EVERY_NS);
    errno = saved;
}

bool pf_guard_is_above(const struct pf_guard *guard, const uintptr_t *frame) {
    const uintptr_t outer = (uintptr_t)guard->frame;
    const uintptr_t inner = (uintptr_t)frame;
    const struct pf_sampler *sampler = pf_this_sampler();
    const struct pf_stack_bounds *stack = sampler ? &sampler->unwinder.bounds : NULL;
    if (!stack || outer < stack->floor || outer >= stack->high)
        return outer > inner && outer - inner < DEEPEST_CALL; /* on a stack that may be gone */
    /* A signal handler on a stack of its own is inside whatever it interrupted. */
    bool is_elsewhere = inner < stack->floor || inner >= stack->high;
    return (is_elsewhere || outer > inner) && guard->frame[1] == guard->return_address;
}
