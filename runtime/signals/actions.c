/* Runs in a signal handler. */
#include "signals/actions.h"

#include "base/objects.h"
#include "base/real_libc.h"
#include "base/system.h"
#include "process/modules.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "signals/alignment.h"
#include "signals/restart.h"
#include "signals/signals.h"

/*
 * A handler may read an action while another thread sets it. A mixture of the two does no harm,
 * since every handler is given all three arguments.
 */
static struct action {
    pf_signal_handler *handler;
    uint64_t mask;
    int flags;
    bool is_go;
} actions[NSIG];

static bool is_installed;
static uint64_t changed; /* the signals whose action the program has ever set */

static bool is_function(const void *handler) {
    return handler != (void *)SIG_DFL && handler != (void *)SIG_IGN;
}

bool pf_sample_action_is_handler(void) {
    return is_function((void *)PF_LOAD(actions[PF_SAMPLE_SIGNAL].handler));
}

PF_HOT bool pf_sample_action_is_go(void) {
    return PF_LOAD(actions[PF_SAMPLE_SIGNAL].is_go);
}

void pf_run_program_handler(struct pf_delivery delivery, bool checks_alignment) {
    const struct action action = actions[delivery.number];
    if (!is_function((void *)action.handler))
        return; /* another thread has just reset it */
    if (delivery.number == PF_SAMPLE_SIGNAL && action.flags & SA_RESETHAND)
        actions[delivery.number] = (struct action){0};
    if (!delivery.is_from_kernel) { /* a sanitizer, or a handler that chains to the one before */
        pf_restart_forbid(NULL);
        pf_alignment_check_resume(checks_alignment);
        action.handler(delivery.number, delivery.info, delivery.context);
        return;
    }
    const uint64_t mask = pf_restart_mask_in_force(delivery.context) | action.mask |
                          (action.flags & SA_NODEFER ? 0 : pf_signal_bit(delivery.number));
    pf_restart_forbid(delivery.context);
    /* Go asks the kernel for the alternate stack, and so takes the runtime's for its own. */
    if (!action.is_go)
        pf_altstack_move_frame(&delivery, action.flags & SA_ONSTACK);
    pf_alignment_check_resume(checks_alignment);
    pf_enter_handler(delivery.number, delivery.info, delivery.context, action.handler, mask,
                     delivery.return_address);
}

static void stand_in_on_stack(int number, siginfo_t *info, void *context) {
    const bool checks_alignment = pf_alignment_check_suspend();
    pf_run_program_handler(PF_DELIVERY(number, info, context), checks_alignment);
}

/* The kernel has chosen the stack and the mask as for the program's own handler. */
static void stand_in(int number, siginfo_t *info, void *context) {
    const bool checks_alignment = pf_alignment_check_suspend();
    pf_restart_forbid(PF_DELIVERY(number, info, context).is_from_kernel ? context : NULL);
    pf_alignment_check_resume(checks_alignment);
    PF_LOAD(actions[number].handler)(number, info, context);
}

static bool is_ours(const void *handler) {
    return handler == (void *)stand_in || handler == (void *)stand_in_on_stack ||
           handler == (void *)pf_handle_signal;
}

static void remember(int number, const struct sigaction *action) {
    const bool may_be_go = action->sa_flags & SA_ONSTACK && is_function((void *)action->sa_handler);
    const uint64_t mask = may_be_go ? pf_signals_block() : 0;
    actions[number] = (struct action){
        action->sa_sigaction,
        pf_signal_bits(&action->sa_mask) & ~(pf_signal_bit(SIGKILL) | pf_signal_bit(SIGSTOP)),
        action->sa_flags,
        may_be_go && pf_is_sampling() &&
            pf_modules[pf_module_at((uintptr_t)action->sa_handler)].is_go,
    };
    if (may_be_go)
        pf_signals_restore(mask);
}

/* Turns an action that the kernel has into the one that the program had set. */
static void reveal(struct sigaction *action, const struct action *own) {
    if (!is_ours((void *)action->sa_handler))
        return;
    const int set_by_us = action->sa_sigaction == pf_handle_signal ? -1 : SA_SIGINFO;
    action->sa_flags = (action->sa_flags & ~set_by_us) | (own->flags & set_by_us);
    action->sa_sigaction = own->handler;
    pf_signal_set_bits(&action->sa_mask, own->mask);
}

/* Samples restart the calls that they interrupt, unless the program's own SIGURG must not. */
static int install_sample_handler(struct sigaction *old) {
    const bool interrupts =
        pf_sample_action_is_handler() && !(actions[PF_SAMPLE_SIGNAL].flags & SA_RESTART);
    if (interrupts)
        pf_threads_forbid_overflow();
    struct sigaction ours = {.sa_sigaction = pf_handle_signal,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | (interrupts ? 0 : SA_RESTART)};
    /* With every signal blocked, no handler of the program's can jump out of a sample. */
    pf_signal_set_bits(&ours.sa_mask, UINT64_MAX);
    return pf_real_libc()->sigaction(PF_SAMPLE_SIGNAL, &ours, old);
}

static int install_stand_in(int number, const struct sigaction *action, struct sigaction *old) {
    struct sigaction ours = *action;
    ours.sa_sigaction = stand_in;
    if (action->sa_flags & SA_ONSTACK) {
        ours.sa_sigaction = stand_in_on_stack;
        ours.sa_flags |= SA_SIGINFO;
        pf_signal_set_bits(&ours.sa_mask, UINT64_MAX); /* until it has left the runtime's stack */
    }
    return pf_real_libc()->sigaction(number, &ours, old);
}

/* A child of vfork has our memory, but handlers of its own. */
static bool is_shared(int number) {
    if (number <= 0 || number >= NSIG)
        return false;
    __atomic_fetch_or(&changed, pf_signal_bit(number), __ATOMIC_RELAXED);
    return PF_LOAD(is_installed) && pf_is_own_process();
}

static int change_action(int number, const struct sigaction *action, struct sigaction *old) {
    const struct action before = actions[number > 0 && number < NSIG ? number : 0];
    int result;
    if (action && is_shared(number) && !is_ours((void *)action->sa_handler) &&
        (number == PF_SAMPLE_SIGNAL || is_function((void *)action->sa_handler))) {
        const int saved = errno;
        remember(number, action);
        errno = saved;
        result = number == PF_SAMPLE_SIGNAL ? install_sample_handler(old)
                                            : install_stand_in(number, action, old);
    } else {
        result = pf_real_libc()->sigaction(number, action, old);
    }
    if (result == 0 && old)
        reveal(old, &before);
    return result;
}

/* For a handler that the kernel was given directly. */
static void adopt(int number) {
    struct sigaction action;
    if (pf_real_libc()->sigaction(number, NULL, &action) == 0 &&
        is_function((void *)action.sa_handler))
        change_action(number, &action, NULL);
}

bool pf_actions_install(void) {
    struct sigaction before;
    if (!pf_real_libc()->sigaction || install_sample_handler(&before) != 0)
        return false;
    PF_STORE(is_installed, true);
    if (before.sa_handler != SIG_DFL)
        change_action(PF_SAMPLE_SIGNAL, &before, NULL);
    for (int number = 1; number < NSIG; number++)
        if (changed & pf_signal_bit(number))
            adopt(number);
    return true;
}

void pf_actions_uninstall(void) {
    if (!__atomic_exchange_n(&is_installed, false, __ATOMIC_ACQ_REL))
        return;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (pf_real_libc()->sigaction(number, NULL, &action) != 0 ||
            !is_ours((void *)action.sa_handler))
            continue;
        if (number == PF_SAMPLE_SIGNAL) /* ignoring a signal drops those that are pending */
            pf_real_libc()->sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        reveal(&action, &actions[number]);
        pf_real_libc()->sigaction(number, &action, NULL);
    }
}

PF_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return change_action(number, action, old);
}

static struct {
    int number;
    pf_plain_handler function;
} offer;

void pf_actions_offer(int number, void (*function)(void)) {
    offer.function = (pf_plain_handler)function;
    offer.number = number;
}

typedef pf_plain_handler set_handler(int, pf_plain_handler);

/* libc's older functions choose an action's flags. `flags` is what `real` would choose. */
static pf_plain_handler change_handler(set_handler *real, int flags, int number,
                                       pf_plain_handler handler) {
    if (number < 0) {
        pf_start(); /* a library's constructor may ask before the runtime's has run */
        if (number == offer.number)
            return offer.function;
    }
    if (number <= 0 || number >= NSIG || handler == SIG_ERR)
        return real(number, handler);
    if (number == PF_SAMPLE_SIGNAL) {
        struct sigaction old = {.sa_handler = SIG_ERR};
        change_action(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, &old);
        return old.sa_handler;
    }
    const pf_plain_handler before = real(number, handler);
    const pf_plain_handler own = (pf_plain_handler)(void (*)(void))actions[number].handler;
    if (before != SIG_ERR && is_function((void *)handler) && is_shared(number))
        adopt(number);
    return is_ours((void *)before) ? own : before;
}

PF_EXPORT pf_plain_handler signal(int number, pf_plain_handler handler) {
    return change_handler(pf_real_libc()->signal, SA_RESTART, number, handler);
}

/* What `signal` compiles to under -std=c99. */
PF_EXPORT pf_plain_handler __sysv_signal(int number, pf_plain_handler handler) {
    return change_handler(pf_real_libc()->sysv_signal, (int)(SA_RESETHAND | SA_NODEFER), number,
                          handler);
}

PF_EXPORT pf_plain_handler pf_wrapped_bsd_signal(int number, pf_plain_handler handler) {
    return change_handler(PF_NEXT("bsd_signal"), SA_RESTART, number, handler);
}
PF_EXPORT_AS(pf_wrapped_bsd_signal, bsd_signal, PF_OLDEST);

PF_EXPORT pf_plain_handler pf_wrapped_sysv_signal(int number, pf_plain_handler handler) {
    return __sysv_signal(number, handler);
}
PF_EXPORT_AS(pf_wrapped_sysv_signal, sysv_signal, PF_OLDEST);

PF_EXPORT pf_plain_handler pf_wrapped_sigset(int number, pf_plain_handler handler) {
    set_handler *real = PF_NEXT("sigset");
    if (handler != SIG_HOLD)
        return change_handler(real, 0, number, handler);
    const pf_plain_handler before = real(number, handler);
    return is_ours((void *)before) ? (pf_plain_handler)(void (*)(void))actions[number].handler
                                   : before;
}
PF_EXPORT_AS(pf_wrapped_sigset, sigset, PF_OLDEST);

PF_EXPORT int pf_wrapped_siginterrupt(int number, int interrupts) {
    int (*real)(int, int) = PF_NEXT("siginterrupt");
    if (number != PF_SAMPLE_SIGNAL || !is_shared(number))
        return real(number, interrupts);
    actions[number].flags = (actions[number].flags & ~SA_RESTART) | (interrupts ? 0 : SA_RESTART);
    return install_sample_handler(NULL);
}
PF_EXPORT_AS(pf_wrapped_siginterrupt, siginterrupt, PF_OLDEST);
