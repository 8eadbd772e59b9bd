#include "core/threads.h"

#include "core/libc.h"
#include "core/lifecycle.h"
#include "core/next.h"
#include "core/system.h"
#include "signals/altstack.h"
#include "signals/signals.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

enum { QUIET_WAIT_NS = 500 * 1000 * 1000 };

/* It sits above its signal stack. Once made it is reused and never unmapped, so no lock is needed.
 */
struct thread {
    struct thread *next;
    bool taken;
    bool masked; /* as the thread that created it was */
    int tid;     /* 0 until it has begun */
    void *(*routine)(void *);
    void *argument;
    struct pf_sampler sampler;
};

static struct thread *threads;
static PF_THREAD_LOCAL struct thread *this_thread;
static pthread_key_t exit_key;
static bool has_exit_key, are_several;

PF_HOT struct pf_sampler *pf_this_sampler(void) {
    return this_thread ? &this_thread->sampler : NULL;
}

static struct thread *take_thread(void) {
    for (struct thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (!PF_LOAD(thread->taken) && PF_TRY_LOCK(thread->taken))
            return thread;
    size_t guard = pf_page_bytes();
    char *memory = pf_allocate(guard + PF_ALTSTACK_BYTES + sizeof(struct thread));
    if (!memory)
        return NULL;
    pf_syscall(mprotect, memory, guard, PROT_NONE);
    struct thread *thread = (struct thread *)(memory + guard + PF_ALTSTACK_BYTES);
    thread->taken = true;
    thread->next = PF_LOAD(threads);
    while (!PF_SWAP_IF(threads, thread->next, thread))
        ;
    return thread;
}

static void end_thread(void *data) {
    struct thread *thread = data;
    if (!pf_is_own_process())
        return;
    uint64_t mask = pf_signals_block();
    pf_sampler_finish(&thread->sampler);
    this_thread = NULL;
    if (pf_altstack_end())
        PF_UNLOCK(thread->taken);
    pf_signals_restore(mask);
}

static void begin_thread(struct thread *thread, uintptr_t stack_top) {
    int saved = errno;
    uint64_t mask = pf_signals_block();
    pf_sampled_tid = pf_tid();
    __atomic_store_n(&thread->tid, pf_sampled_tid, __ATOMIC_SEQ_CST);
    if (pf_may_sample()) { /* the runtime may have stepped aside since the thread was asked for */
        mask = pf_signal_adopt_mask(mask, thread->masked);
        pf_altstack_begin((char *)thread - PF_ALTSTACK_BYTES);
        this_thread = thread;
        if (has_exit_key)
            pf_next()->pthread_setspecific(exit_key, thread);
        thread->sampler.unwinder.bounds = pf_stack_bounds_from(stack_top);
        pf_sampler_start(&thread->sampler);
    }
    pf_signals_restore(mask);
    errno = saved;
}

static bool make_exit_key(const struct pf_next *next) {
    static bool tried;
    if (next->pthread_key_create && next->pthread_setspecific && PF_TRY_LOCK(tried))
        PF_STORE(has_exit_key, next->pthread_key_create(&exit_key, end_thread) == 0);
    return PF_LOAD(has_exit_key);
}

void pf_threads_begin(void) {
    make_exit_key(pf_next());
    struct thread *thread = take_thread();
    /* The kernel puts AT_RANDOM's bytes above all of the main thread's frames. */
    if (thread)
        begin_thread(thread, pf_tid() == pf_pid() ? pf_auxv(AT_RANDOM)
                                                  : (uintptr_t)__builtin_frame_address(0));
}

/* It ends in a tail call, so it is in none of the thread's stacks. */
static void *run_thread(void *data) {
    struct thread *thread = data;
    /* libc's own frames and the thread's descriptor are above this one, in the same mapping. */
    begin_thread(thread, (uintptr_t)__builtin_frame_address(0) + 512);
    return thread->routine(thread->argument);
}

/* NULL if the new thread is not to be sampled. */
static struct thread *prepare(const struct pf_next *next, void *(*routine)(void *),
                              void *argument) {
    /* OpenBLAS starts its threads in a constructor, which runs before ours. */
    pf_start();
    int saved = errno;
    struct thread *thread = pf_is_sampling() && make_exit_key(next) ? take_thread() : NULL;
    if (thread)
        pf_keep_process(false);
    errno = saved;
    if (thread) {
        PF_STORE(are_several, true);
        thread->tid = 0;
        thread->routine = routine;
        thread->argument = argument;
        thread->masked = pf_signal_is_masked(NULL);
    }
    return thread;
}

PF_EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument) {
    const struct pf_next *next = pf_next()->pthread_create ? pf_next() : pf_next_again();
    if (!next->pthread_create)
        return ENOSYS;
    struct thread *thread = prepare(next, routine, argument);
    if (!thread)
        return next->pthread_create(id, attributes, routine, argument);
    int failure = next->pthread_create(id, attributes, run_thread, thread);
    if (failure)
        PF_UNLOCK(thread->taken);
    return failure;
}

/* Declared here since glibc has no <threads.h> before 2.28. An int returns as a pointer does. */
PF_EXPORT int thrd_create(void *id, int (*routine)(void *), void *argument) {
    enum { THRD_ERROR = 2 };
    const struct pf_next *next = pf_next()->thrd_create ? pf_next() : pf_next_again();
    if (!next->thrd_create)
        return THRD_ERROR;
    struct thread *thread = prepare(next, (void *)routine, argument);
    if (!thread)
        return next->thrd_create(id, routine, argument);
    int failure = next->thrd_create(id, (void *)run_thread, thread);
    if (failure)
        PF_UNLOCK(thread->taken);
    return failure;
}

void pf_threads_finish(void) {
    for (struct thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (PF_LOAD(thread->taken))
            pf_sampler_finish(&thread->sampler);
}

bool pf_threads_are_several(void) {
    return PF_LOAD(are_several);
}

void pf_threads_forbid_overflow(void) {
    if (!pf_plan_forbid_overflow() || pf_plan.lead == PF_LEAD_NOTHING || !pf_is_sampling())
        return;
    const int saved = errno;
    const uint64_t mask = pf_signals_block();
    for (struct thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (PF_LOAD(thread->taken))
            pf_pacer_mute_overflow(&thread->sampler.pacer);
    if (this_thread)
        pf_sampler_pause(&this_thread->sampler, false);
    pf_signals_restore(mask);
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
    for (struct thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        while (thread != this_thread && PF_LOAD(thread->tid) && is_in_runtime(thread->tid) &&
               pf_now() < deadline)
            pf_syscall(sched_yield);
}

struct pf_span pf_threads_memory_in(struct pf_span span) {
    const uintptr_t page = pf_page_bytes();
    struct pf_span first = {span.end, span.end};
    for (struct thread *thread = PF_LOAD(threads); thread; thread = thread->next) {
        const struct pf_span own = {(uintptr_t)thread - PF_ALTSTACK_BYTES - page,
                                    ((uintptr_t)(thread + 1) + page - 1) & -page};
        first = pf_span_first(first, pf_span_overlap(own, span));
    }
    return first;
}

void pf_threads_after_fork(bool resume) {
    are_several = false;
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (!thread->taken)
            continue;
        pf_sampler_abandon(&thread->sampler);
        thread->taken = thread == this_thread;
    }
    if (!this_thread)
        return;
    this_thread->tid = pf_sampled_tid = pf_tid();
    if (resume)
        pf_sampler_start(&this_thread->sampler);
}
