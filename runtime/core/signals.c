/* The signal handler, and the wrappers that keep it in place. */
#include "core/signals.h"

#include "core/lifecycle.h"
#include "core/modules.h"
#include "core/next.h"
#include "core/system.h"
#include "core/threads.h"
#include "include/perflow.h"
#include "markers/markers.h"

#include <errno.h>

/* A handler may read the program's action while another thread sets it, so writers take turns. */
enum { VERSIONS = 4 };
static struct sigaction actions[VERSIONS];
static unsigned current, newest;
static bool installed;

/*
 * A signal that is sent to a thread while the same one is pending there is dropped. Go stops its
 * threads with this one, and would wait for ever for a thread where ours came first. Its handler is
 * made to bear signals that it did not ask for, so it gets all of ours too.
 */
static bool is_for_go;

static void set_action(const struct sigaction *action) {
    unsigned slot = (PF_ADD(newest, 1) + 1) % VERSIONS;
    actions[slot] = *action;
    PF_STORE(current, slot);
}

static void run_program_handler(siginfo_t *info, ucontext_t *context) {
    const struct sigaction action = actions[PF_LOAD(current)];
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return;
    if (action.sa_flags & SA_RESETHAND)
        set_action(&(struct sigaction){.sa_handler = SIG_DFL});
    pf_signals_restore(pf_signal_bits(&context->uc_sigmask) | pf_signal_bits(&action.sa_mask) |
                       (action.sa_flags & SA_NODEFER ? 0 : PF_SAMPLE_SIGNAL_BIT));
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(PF_SAMPLE_SIGNAL, info, context);
    else
        action.sa_handler(PF_SAMPLE_SIGNAL);
}

PF_HOT static void handle(int number, siginfo_t *info, void *context) {
    (void)number;
    int saved = errno;
    struct pf_sampler *sampler = pf_this_sampler();
    if (pf_pacer_sent(info)) {
        if (sampler)
            pf_sampler_signal(sampler, info, context);
        if (PF_LOAD(is_for_go))
            run_program_handler(info, context);
    } else if (pf_signal_is_masked(&((ucontext_t *)context)->uc_sigmask)) {
        pf_signal_hold(info, context);
    } else {
        run_program_handler(info, context);
    }
    errno = saved;
}

bool pf_signals_install(void) {
    /* With every signal blocked, no handler of the program's can jump out of a sample. */
    struct sigaction ours = {.sa_sigaction = handle,
                             .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&ours.sa_mask);
    installed =
        pf_next()->sigaction && pf_next()->sigaction(PF_SAMPLE_SIGNAL, &ours, &actions[0]) == 0;
    return installed;
}

/* A vfork child shares our memory, but has handlers of its own. */
static bool is_shared(int number) {
    return number == PF_SAMPLE_SIGNAL && installed && pf_is_own_process();
}

static struct sigaction exchange(const struct sigaction *action) {
    struct sigaction previous = actions[PF_LOAD(current)];
    if (action) {
        bool is_function = action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
        uint64_t mask = pf_signals_block();
        PF_STORE(is_for_go, false);
        set_action(action);
        if (is_function && pf_is_sampling())
            PF_STORE(is_for_go, pf_modules[pf_module_at((uintptr_t)action->sa_handler)].is_go);
        pf_signals_restore(mask);
    }
    return previous;
}

PF_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (!is_shared(number))
        return pf_next()->sigaction(number, action, old);
    struct sigaction previous = exchange(action);
    if (old)
        *old = previous;
    return 0;
}

static pf_plain_handler markers(void) {
    return (pf_plain_handler)(void (*)(void))pf_mark;
}

PF_EXPORT pf_plain_handler signal(int number, pf_plain_handler handler) {
    if (number == PERFLOW_MARKERS_1)
        return markers();
    if (!is_shared(number) || handler == SIG_ERR)
        return pf_next()->signal(number, handler);
    return exchange(&(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}).sa_handler;
}

/* What `signal` compiles to under -std=c99. */
PF_EXPORT pf_plain_handler __sysv_signal(int number, pf_plain_handler handler) {
    if (number == PERFLOW_MARKERS_1)
        return markers();
    if (!is_shared(number) || handler == SIG_ERR)
        return pf_next()->sysv_signal(number, handler);
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)(SA_RESETHAND | SA_NODEFER)};
    return exchange(&action).sa_handler;
}
