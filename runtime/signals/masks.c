/*
 * A thread that blocks every signal must still be sampled, and must not find a sample in sigwait or
 * a signalfd. So the signal stays open, and the program is told what it asked for.
 * Runs in a signal handler.
 */
#include "base/real_libc.h"
#include "base/system.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "signals/signals.h"

#include <errno.h>

static PF_THREAD_LOCAL bool masked;
/* The signals that were blocked along with it. */
static PF_THREAD_LOCAL uint64_t companions;
/*
 * Really blocked, because one of the program's own is pending. The thread is not sampled meanwhile.
 */
static PF_THREAD_LOCAL bool holding;

/*
 * A mask also changes past our wrappers: by siglongjmp, a handler's return, or the bare system
 * call, as in Go. If signals that were blocked along with ours are open again, then so is ours.
 */
bool pf_signal_is_masked(const sigset_t *real) {
    if (real && companions & ~pf_signal_bits(real))
        masked = false;
    return masked;
}

bool pf_signal_set_masked(bool now) {
    const bool before = masked;
    masked = now;
    return before;
}

static void block_in(sigset_t *set, bool blocked) {
    pf_signal_set_bits(set, (pf_signal_bits(set) & ~PF_SAMPLE_SIGNAL_BIT) |
                                (blocked ? PF_SAMPLE_SIGNAL_BIT : 0));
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
    block_in(&context->uc_sigmask, true);
    if (info->si_code == SI_TKILL) {
        /* A sample that came before the pause would take its place in the thread's queue. */
        pf_syscall(rt_sigtimedwait, &(uint64_t){PF_SAMPLE_SIGNAL_BIT}, NULL, &(struct timespec){0},
                   sizeof(uint64_t));
        pf_syscall(rt_tgsigqueueinfo, pf_pid(), pf_tid(), PF_SAMPLE_SIGNAL, info);
    } else if (pf_syscall(rt_sigqueueinfo, pf_pid(), PF_SAMPLE_SIGNAL, info) != 0) {
        pf_syscall(kill, pf_pid(),
                   PF_SAMPLE_SIGNAL); /* only the main thread may name another sender */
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
    if (!pf_this_sampler() || pf_has_stepped_aside ||
        (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return change(how, set, old);
    sigset_t wanted;
    sigset_t before;
    bool named = set && pf_signal_bits(set) & PF_SAMPLE_SIGNAL_BIT;
    if (set) {
        wanted = *set;
        if (how != SIG_UNBLOCK && !holding)
            block_in(&wanted, false);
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
        block_in(previous, true);
    else if (result == 0 && !named)
        masked = false;
    if (holding && !masked)
        stop_holding();
    return result;
}

PF_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    return change_mask(pf_real_libc()->sigprocmask, how, set, old);
}

PF_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    const struct pf_real_libc *next =
        pf_real_libc()->pthread_sigmask ? pf_real_libc() : pf_real_libc_refresh();
    if (next->pthread_sigmask)
        return change_mask(next->pthread_sigmask, how, set, old);
    return sigprocmask(how, set, old) == 0 ? 0 : errno;
}
