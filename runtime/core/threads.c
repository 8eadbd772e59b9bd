#include "core/threads.h"

#include "core/lifecycle.h"
#include "core/next.h"
#include "core/signals.h"
#include "core/system.h"

#include <errno.h>
#include <sys/auxv.h>

/* Address space only. The program's own SA_ONSTACK handlers run here too, if it sets no stack. */
enum { SIGNAL_STACK_BYTES = 256 * 1024 };

/* It sits above its signal stack. Once made it is reused and never unmapped, so no lock is needed.
 */
struct thread {
    struct thread *next;
    bool taken;
    bool masked; /* as the thread that created it was */
    void *(*routine)(void *);
    void *argument;
    struct pf_sampler sampler;
};

static struct thread *threads;
static PF_THREAD_LOCAL struct thread *this_thread;
static pthread_key_t exit_key;
static bool has_exit_key;

PF_HOT struct pf_sampler *pf_this_sampler(void) {
    return this_thread ? &this_thread->sampler : NULL;
}

static struct thread *take_thread(void) {
    for (struct thread *thread = PF_LOAD(threads); thread; thread = thread->next)
        if (!PF_LOAD(thread->taken) && PF_TRY_LOCK(thread->taken))
            return thread;
    size_t guard = getauxval(AT_PAGESZ);
    char *memory = pf_allocate(guard + SIGNAL_STACK_BYTES + sizeof(struct thread));
    if (!memory)
        return NULL;
    mprotect(memory, guard, PROT_NONE);
    struct thread *thread = (struct thread *)(memory + guard + SIGNAL_STACK_BYTES);
    thread->taken = true;
    thread->next = PF_LOAD(threads);
    while (!PF_SWAP_IF(threads, thread->next, thread))
        ;
    return thread;
}

static stack_t signal_stack(struct thread *thread) {
    return (stack_t){.ss_sp = (char *)thread - SIGNAL_STACK_BYTES, .ss_size = SIGNAL_STACK_BYTES};
}

/* One that the program has set stays. Few threads have any, so this does not ask first. */
static bool change_signal_stack(struct thread *thread, stack_t stack) {
    stack_t old;
    if (sigaltstack(&stack, &old) != 0)
        return false;
    if (!(old.ss_flags & SS_DISABLE) && old.ss_sp != signal_stack(thread).ss_sp)
        sigaltstack(&old, NULL);
    return true;
}

static void end_thread(void *data) {
    struct thread *thread = data;
    if (!pf_is_own_process())
        return;
    uint64_t mask = pf_signals_block();
    pf_sampler_finish(&thread->sampler);
    this_thread = NULL;
    if (change_signal_stack(thread, (stack_t){.ss_flags = SS_DISABLE}))
        PF_UNLOCK(thread->taken);
    pf_signals_restore(mask);
}

static void begin_thread(struct thread *thread, uintptr_t stack_top) {
    int saved = errno;
    uint64_t mask = pf_signal_adopt_mask(pf_signals_block(), thread->masked);
    change_signal_stack(thread, signal_stack(thread));
    this_thread = thread;
    if (has_exit_key)
        pf_next()->pthread_setspecific(exit_key, thread);
    thread->sampler.unwinder.bounds = pf_stack_bounds_from(stack_top);
    pf_sampler_start(&thread->sampler);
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
        begin_thread(thread, pf_tid() == getpid() ? getauxval(AT_RANDOM)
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

void pf_threads_after_fork(bool resume) {
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (!thread->taken)
            continue;
        pf_sampler_abandon(&thread->sampler);
        thread->taken = thread == this_thread;
    }
    if (resume && this_thread)
        pf_sampler_start(&this_thread->sampler);
}
