#include "preload/threads.h"

#include "base/libc.h"
#include "base/real_libc.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "signals/altstack.h"
#include "signals/signals.h"

#include <elf.h>

static pthread_key_t exit_key;
static bool has_exit_key;

static void end_thread(void *data) {
    struct pf_thread *thread = data;
    if (!pf_is_own_process())
        return;
    uint64_t mask = pf_signals_block();
    pf_sampler_finish(&thread->sampler);
    pf_this_thread = NULL;
    if (pf_altstack_end())
        PF_UNLOCK(thread->taken);
    pf_signals_restore(mask);
}

static void begin_thread(struct pf_thread *thread, uintptr_t stack_top) {
    int saved = errno;
    uint64_t mask = pf_signals_block();
    pf_sampled_tid = pf_tid();
    __atomic_store_n(&thread->tid, pf_sampled_tid, __ATOMIC_SEQ_CST);
    if (pf_may_sample()) { /* the runtime may have stepped aside since the thread was asked for */
        mask = pf_signal_adopt_mask(mask, thread->masked);
        pf_altstack_begin((char *)thread - PF_ALTSTACK_BYTES);
        pf_this_thread = thread;
        if (has_exit_key)
            pf_real_libc()->pthread_setspecific(exit_key, thread);
        thread->sampler.capture.unwinder.bounds = pf_stack_bounds_from(stack_top);
        pf_sampler_start(&thread->sampler);
    }
    pf_signals_restore(mask);
    errno = saved;
}

static bool make_exit_key(const struct pf_real_libc *next) {
    static bool tried;
    if (next->pthread_key_create && next->pthread_setspecific && PF_TRY_LOCK(tried))
        PF_STORE(has_exit_key, next->pthread_key_create(&exit_key, end_thread) == 0);
    return PF_LOAD(has_exit_key);
}

void pf_threads_begin(void) {
    make_exit_key(pf_real_libc());
    struct pf_thread *thread = pf_thread_take();
    /* The kernel puts AT_RANDOM's bytes above all of the main thread's frames. */
    if (thread)
        begin_thread(thread, pf_tid() == pf_pid() ? pf_auxv(AT_RANDOM)
                                                  : (uintptr_t)__builtin_frame_address(0));
}

/* It ends in a tail call, so it is in none of the thread's stacks. */
static void *run_thread(void *data) {
    struct pf_thread *thread = data;
    /* libc's own frames and the thread's descriptor are above this one, in the same mapping. */
    begin_thread(thread, (uintptr_t)__builtin_frame_address(0) + 512);
    return thread->routine(thread->argument);
}

/* NULL if the new thread is not to be sampled. */
static struct pf_thread *prepare(const struct pf_real_libc *next, void *(*routine)(void *),
                                 void *argument) {
    /* OpenBLAS starts its threads in a constructor, which runs before ours. */
    pf_start();
    int saved = errno;
    struct pf_thread *thread = pf_is_sampling() && make_exit_key(next) ? pf_thread_take() : NULL;
    if (thread)
        pf_keep_process(false);
    errno = saved;
    if (thread) {
        pf_threads_note_several();
        thread->tid = 0;
        thread->routine = routine;
        thread->argument = argument;
        thread->masked = pf_signal_is_masked(NULL);
    }
    return thread;
}

PF_EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument) {
    const struct pf_real_libc *next =
        pf_real_libc()->pthread_create ? pf_real_libc() : pf_real_libc_refresh();
    if (!next->pthread_create)
        return ENOSYS;
    struct pf_thread *thread = prepare(next, routine, argument);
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
    const struct pf_real_libc *next =
        pf_real_libc()->thrd_create ? pf_real_libc() : pf_real_libc_refresh();
    if (!next->thrd_create)
        return THRD_ERROR;
    struct pf_thread *thread = prepare(next, (void *)routine, argument);
    if (!thread)
        return next->thrd_create(id, routine, argument);
    int failure = next->thrd_create(id, (void *)run_thread, thread);
    if (failure)
        PF_UNLOCK(thread->taken);
    return failure;
}
