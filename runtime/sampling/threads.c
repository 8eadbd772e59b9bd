/* Runs in a signal handler. */
#include "sampling/threads.h"

#include "base/libc.h"
#include "base/maps.h"
#include "base/signal_mask.h"
#include "process/state.h"

#include <string.h>

enum { QUIET_WAIT_NS = 500 * 1000 * 1000 };

static struct pf_thread *threads;
PF_THREAD_LOCAL struct pf_thread *pf_this_thread;
static bool are_several;

struct pf_thread *pf_thread_take(void) {
    for (struct pf_thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (!PF_LOAD(thread->taken) && PF_TRY_LOCK(thread->taken))
            return thread;
    size_t guard = pf_page_bytes();
    char *memory = pf_allocate(guard + PF_ALTSTACK_BYTES + sizeof(struct pf_thread));
    if (!memory)
        return NULL;
    pf_syscall(mprotect, memory, guard, PROT_NONE);
    struct pf_thread *thread = (struct pf_thread *)(memory + guard + PF_ALTSTACK_BYTES);
    thread->taken = true;
    thread->next = PF_LOAD(threads);
    while (!PF_SWAP_IF(threads, thread->next, thread))
        ;
    return thread;
}

void pf_threads_finish(void) {
    for (struct pf_thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (PF_LOAD(thread->taken))
            pf_sampler_finish(&thread->sampler);
}

void pf_threads_note_several(void) {
    PF_STORE(are_several, true);
}

bool pf_threads_are_several(void) {
    return PF_LOAD(are_several);
}

void pf_threads_forbid_overflow(void) {
    if (!pf_plan_forbid_overflow() || pf_plan.lead == PF_LEAD_NOTHING || !pf_is_sampling())
        return;
    const int saved = errno;
    const uint64_t mask = pf_signals_block();
    for (struct pf_thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (PF_LOAD(thread->taken))
            pf_pacer_mute_overflow(&thread->sampler.pacer);
    if (pf_this_thread)
        pf_sampler_pause(&pf_this_thread->sampler, false);
    pf_signals_restore(mask);
    errno = saved;
}

void pf_threads_meet_io_uring(void) {
    if (!PF_TRY_LOCK(pf_has_io_uring) || !pf_is_sampling())
        return;
    const int saved = errno;
    for (struct pf_thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (PF_LOAD(thread->taken))
            pf_kernel_timer_mute(&thread->sampler.kernel_timer);
    errno = saved;
}

/* Only the runtime blocks the signals that libc keeps for itself for any length of time. */
static bool is_in_runtime(int tid) {
    static char text[16 * 1024];
    char path[48] = "/proc/self/task/";
    memcpy(pf_put_number(path + strlen(path), (unsigned)tid, 10), "/status", sizeof "/status");
    pf_read_file(path, text, sizeof text);
    return strstr(text, "\nSigBlk:\tfffffffffffbfeff") != NULL;
}

void pf_threads_await_quiet(void) {
    const uint64_t deadline = pf_now() + QUIET_WAIT_NS;
    for (struct pf_thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        while (thread != pf_this_thread && PF_LOAD(thread->tid) && is_in_runtime(thread->tid) &&
               pf_now() < deadline)
            pf_syscall(sched_yield);
}

struct pf_span pf_threads_memory_in(struct pf_span span) {
    const uintptr_t page = pf_page_bytes();
    struct pf_span first = {span.end, span.end};
    for (struct pf_thread *thread = PF_LOAD(threads); thread; thread = thread->next) {
        const struct pf_span own = {(uintptr_t)thread - PF_ALTSTACK_BYTES - page,
                                    ((uintptr_t)(thread + 1) + page - 1) & -page};
        first = pf_span_first(first, pf_span_overlap(own, span));
    }
    return first;
}

void pf_threads_after_fork(bool resume) {
    are_several = false;
    for (struct pf_thread *thread = threads; thread; thread = thread->next) {
        thread->sampler.open[0] = thread->sampler.open[1] = NULL; /* they are the parent's */
        if (!thread->taken)
            continue;
        pf_sampler_abandon(&thread->sampler);
        thread->taken = thread == pf_this_thread;
    }
    if (!pf_this_thread)
        return;
    pf_this_thread->tid = pf_sampled_tid = pf_tid();
    if (resume)
        pf_sampler_start(&pf_this_thread->sampler);
}
