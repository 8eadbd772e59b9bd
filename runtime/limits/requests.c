#include "limits/requests.h"

#include "base/objects.h"
#include "base/signal_mask.h"
#include "base/system.h"
#include "limits/bare_children.h"
#include "limits/locking.h"
#include "limits/seccomp.h"
#include "limits/step_aside.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "signals/altstack.h"
#include "signals/restart.h"
#include "spool/spool.h"

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sched.h>

/* Old headers lack these. */
enum { SET_MODE_STRICT = 0, SET_MODE_FILTER = 1, SET_SYSCALL_USER_DISPATCH = 59 };

typedef pf_argument word;
typedef long syscall_function(word, word, word, word, word, word, word);
typedef int prctl_function(word, word, word, word, word);

static syscall_function *libc_syscall(void) {
    return PF_IN_LIBC("syscall");
}

/* Returns whether the request is for a seccomp filter. */
static bool before_prctl(word option, word value, word program) {
    if ((int)option == PR_SET_TSC && value == PR_TSC_SIGSEGV)
        pf_step_aside(PF_PROCESS_NO_CLOCK);
    if (((int)option == PR_SET_SECCOMP && value == SECCOMP_MODE_STRICT) ||
        ((int)option == SET_SYSCALL_USER_DISPATCH && value))
        pf_step_aside(PF_PROCESS_SECCOMP);
    const bool is_filter = (int)option == PR_SET_SECCOMP && value == SECCOMP_MODE_FILTER;
    if (is_filter)
        pf_seccomp_check(program);
    return is_filter;
}

static int call_prctl(prctl_function *real, word option, word a, word b, word c, word d) {
    const bool is_filter = before_prctl(option, a, b);
    const int result =
        real ? real(option, a, b, c, d) : (int)libc_syscall()(SYS_prctl, option, a, b, c, d, 0);
    if (is_filter && result == 0)
        pf_seccomp_installed();
    return result;
}

static int prctl_in_kernel(word option, word a, word b, word c, word d) {
    return call_prctl(NULL, option, a, b, c, d);
}

PF_EXPORT int prctl(word option, word a, word b, word c, word d) {
    return call_prctl(PF_NEXT("prctl"), option, a, b, c, d);
}

static long call_seccomp(word operation, word flags, word program) {
    if ((unsigned)operation == SET_MODE_STRICT && !(unsigned)flags && !program)
        pf_step_aside(PF_PROCESS_SECCOMP);
    if ((unsigned)operation == SET_MODE_FILTER)
        pf_seccomp_check(program);
    const long result = libc_syscall()(SYS_seccomp, operation, flags, program, 0, 0, 0);
    if ((unsigned)operation == SET_MODE_FILTER && result >= 0)
        pf_seccomp_installed();
    return result;
}

static void fit_address_space(void) {
    static bool lock;
    if (pf_limit(RLIMIT_AS).rlim_cur == RLIM_INFINITY)
        return;
    const int saved = errno;
    const uint64_t mask = pf_signals_block();
    pf_lock(&lock);
    pf_spool_keep();
    pf_spool_fit();
    PF_UNLOCK(lock);
    pf_signals_restore(mask);
    errno = saved;
}

/* The spool must not use up a limit on address space that the program sets for itself. */
static int after_limit(word resource, int result) {
    if ((int)resource == RLIMIT_AS && result == 0 && pf_is_sampling())
        fit_address_space();
    return result;
}

#define WRAP_LIMIT(name, resource)                                                                 \
    PF_EXPORT int pf_wrapped_##name(word a, word b, word c, word d) __asm__(#name);                \
    int pf_wrapped_##name(word a, word b, word c, word d) {                                        \
        int (*real)(word, word, word, word) = PF_NEXT(#name);                                      \
        return after_limit(resource, real(a, b, c, d));                                            \
    }
#ifndef __SANITIZE_ADDRESS__ /* ASan calls it before code that is built with ASan can run */
WRAP_LIMIT(setrlimit, a)
#endif
WRAP_LIMIT(setrlimit64, a)
WRAP_LIMIT(prlimit, b)
WRAP_LIMIT(prlimit64, b)

static bool change_altstack(const stack_t *stack, stack_t *old, int *result) {
    if (pf_altstack_cannot_share(stack))
        pf_step_aside(PF_PROCESS_OWN_STACK);
    return pf_altstack_change(stack, old, result);
}

PF_EXPORT int sigaltstack(const stack_t *stack, stack_t *old) {
    __typeof__(sigaltstack) *real = PF_NEXT("sigaltstack");
    int result;
    return change_altstack(stack, old, &result) ? result : real(stack, old);
}

__attribute__((noinline)) static long call_watched(word number, word a, word b, word c, word d,
                                                   word e, word f) {
    int result;
    switch (number) {
    case SYS_prctl:
        return prctl_in_kernel(a, b, c, d, e);
    case SYS_seccomp:
        return call_seccomp(a, b, c);
    case SYS_setrlimit:
    case SYS_prlimit64:
        result = (int)libc_syscall()(number, a, b, c, d, e, f);
        return after_limit(number == SYS_setrlimit ? a : b, result);
    case SYS_mlockall:
        return pf_lock_program_memory((int)a);
    case SYS_sigaltstack:
        return change_altstack((const stack_t *)a, (stack_t *)b, &result)
                   ? result
                   : libc_syscall()(number, a, b, c, d, e, f);
    default:
        return (long)pf_call_restarting(
            (struct pf_blocked){pf_blocking_syscall((long)number, b), libc_syscall(),
                                .arguments = {number, a, b, c, d, e, f}});
    }
}

/* A clone that gives the child no stack of its own, and none of our memory, is a fork. */
static bool is_bare_fork(word number, word flags, word stack) {
#ifdef SYS_fork
    if (number == SYS_fork)
        return true;
#endif
    return number == SYS_clone && !stack && !(flags & (CLONE_VM | CLONE_SETTLS));
}

__attribute__((noinline)) static long call_fork(word number, word a, word b, word c, word d,
                                                word e) {
    const long result = libc_syscall()(number, a, b, c, d, e, 0);
    if (result == 0)
        pf_leave_parent();
    return result;
}

/* Other calls must leave no frame of ours: the child of a clone may return on a new stack. */
PF_EXPORT long pf_wrapped_syscall(word number, word a, word b, word c, word d, word e, word f) {
    enum { IO_URING_SETUP = 425 }; /* on every machine, and missing from old headers */
    if (number == IO_URING_SETUP)
        pf_threads_meet_io_uring();
    if (is_bare_fork(number, a, b))
        return call_fork(number, a, b, c, d, e);
    if (number == SYS_prctl || number == SYS_seccomp || number == SYS_setrlimit ||
        number == SYS_prlimit64 || number == SYS_mlockall || number == SYS_sigaltstack ||
        pf_blocking_syscall((long)number, b))
        return call_watched(number, a, b, c, d, e, f);
    return libc_syscall()(number, a, b, c, d, e, f);
}
PF_EXPORT_AS(pf_wrapped_syscall, syscall, PF_OLDEST);

void pf_requests_redirect_libc(void) {
    struct pf_object libc;
    if (!pf_is_glibc() || !pf_object_at((uintptr_t)libc_syscall(), &libc))
        return;
    pf_object_redirect(&libc, "prctl", prctl_in_kernel);
    pf_object_redirect(&libc, "syscall", pf_wrapped_syscall);
}
