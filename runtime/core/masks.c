/*
 * A thread that blocks every signal must still be sampled, and must not find a sample in sigwait or
 * a signalfd. So the signal stays open, and the program is told what it asked for.
 * Runs in a signal handler.
 */
#include "core/lifecycle.h"
#include "core/next.h"
#include "core/signals.h"
#include "core/system.h"
#include "core/threads.h"

#include <errno.h>

static PF_THREAD_LOCAL bool masked;
/* The signals that were blocked along with it. */
static PF_THREAD_LOCAL uint64_t companions;
/* Really blocked, because one of the program's own is pending. The thread is not sampled meanwhile.
 */
static PF_THREAD_LOCAL bool holding;

uint64_t pf_signals_block(void) {
    uint64_t all = UINT64_MAX;
    uint64_t previous = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &previous, sizeof all);
    return previous;
}

void pf_signals_restore(uint64_t mask) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

/*
 * A mask also changes past our wrappers: by siglongjmp, a handler's return, or the bare system
 * call, as in Go. If signals that were blocked along with ours are open again, then so is ours.
 */
bool pf_signal_is_masked(const sigset_t *real) {
    if (real && companions & ~pf_signal_bits(real))
        masked = false;
    return masked;
}

static void remember_companions(uint64_t mask) {
    /* The standard signals that can be blocked. libc keeps some of the others open. */
    companions =
        mask & 0x7fffffff & ~(PF_SAMPLE_SIGNAL_BIT | 1U << (SIGKILL - 1) | 1U << (SIGSTOP - 1));
}

uint64_t pf_signal_adopt_mask(uint64_t mask, bool was_masked) {
    masked = was_masked || (mask & PF_SAMPLE_SIGNAL_BIT);
    remember_companions(mask);
    return mask & ~PF_SAMPLE_SIGNAL_BIT;
}

void pf_signal_hold(siginfo_t *info, ucontext_t *context) {
    if (pf_this_sampler())
        pf_sampler_pause(pf_this_sampler(), true);
    holding = true;
    sigaddset(&context->uc_sigmask, PF_SAMPLE_SIGNAL);
    if (info->si_code == SI_TKILL) {
        /* A sample that came before the pause would take its place in the thread's queue. */
        syscall(SYS_rt_sigtimedwait, &(uint64_t){PF_SAMPLE_SIGNAL_BIT}, NULL, &(struct timespec){0},
                sizeof(uint64_t));
        syscall(SYS_rt_tgsigqueueinfo, getpid(), pf_tid(), PF_SAMPLE_SIGNAL, info);
    } else if (syscall(SYS_rt_sigqueueinfo, getpid(), PF_SAMPLE_SIGNAL, info) != 0) {
        kill(getpid(), PF_SAMPLE_SIGNAL); /* only the main thread may name another sender */
    }
}

static void stop_holding(void) {
    int saved = errno;
    uint64_t mask = pf_signals_block();
    holding = false;
    if (pf_this_sampler() && pf_is_own_process())
        pf_sampler_pause(pf_this_sampler(), false);
    pf_signals_restore(mask);
    errno = saved;
}

static int change_mask(int (*change)(int, const sigset_t *, sigset_t *), int how,
                       const sigset_t *set, sigset_t *old) {
    if (!pf_this_sampler() || (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return change(how, set, old);
    sigset_t wanted;
    sigset_t before;
    bool named = set && sigismember(set, PF_SAMPLE_SIGNAL);
    if (set) {
        wanted = *set;
        if (how != SIG_UNBLOCK && !holding)
            sigdelset(&wanted, PF_SAMPLE_SIGNAL);
    }
    /* A handler may run before the call returns, and must find the new state. */
    const bool was_masked = masked;
    const uint64_t had = companions;
    if (named || (set && how == SIG_SETMASK)) {
        masked = named && how != SIG_UNBLOCK;
        remember_companions(pf_signal_bits(set));
    } else if (set && how == SIG_UNBLOCK) {
        companions &= ~pf_signal_bits(set);
    }
    sigset_t *previous = old ? old : &before;
    int result = change(how, set ? &wanted : NULL, previous);
    if (result == 0 && was_masked && !(had & ~pf_signal_bits(previous)))
        sigaddset(previous, PF_SAMPLE_SIGNAL);
    else if (result == 0 && !named)
        masked = false;
    if (holding && !masked)
        stop_holding();
    return result;
}

PF_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(pf_next()->sigprocmask, how, set, old);
}

PF_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    const struct pf_next *next = pf_next()->pthread_sigmask ? pf_next() : pf_next_again();
    if (next->pthread_sigmask)
        return change_mask(next->pthread_sigmask, how, set, old);
    return sigprocmask(how, set, old) == 0 ? 0 : errno;
}
