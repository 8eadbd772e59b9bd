/* Runs in a signal handler. It tells a sample from a signal that is meant for the program. */
#include "base/system.h"
#include "sampling/threads.h"
#include "signals/actions.h"
#include "signals/alignment.h"
#include "signals/altstack.h"
#include "signals/restart.h"
#include "signals/signals.h"
#include "spool/spool.h"

static void take_sample(const siginfo_t *info, const ucontext_t *context) {
    struct pf_sampler *sampler = pf_this_sampler();
    if (!sampler)
        return;
    if (PF_UNLIKELY(!pf_altstack_has_room(context))) {
        pf_sampler_silence(sampler);
        pf_spool_flag(PF_PROCESS_OWN_STACK);
        return;
    }
    pf_sampler_signal(sampler, info, context);
}

PF_HOT void pf_handle_signal(int number, siginfo_t *info, void *context) {
    const bool checks_alignment = pf_alignment_check_suspend();
    const int saved = errno;
    const bool is_sample = pf_pacer_sent(info);
    bool is_for_program = false;
    if (is_sample) {
        take_sample(info, context);
        /*
         * A signal that is sent to a thread while the same one is pending there is dropped. Go
         * stops its threads with this one, and would wait for ever for a thread where a sample came
         * first. Its handler tolerates signals that it did not ask for, so it gets all of ours too.
         */
        is_for_program = pf_sample_action_is_go();
    } else if (pf_signal_is_masked(&((ucontext_t *)context)->uc_sigmask)) {
        pf_signal_hold(info, context);
    } else {
        is_for_program = pf_sample_action_is_handler();
    }
    if (!is_for_program)
        pf_restart_after_signal(context, is_sample);
    errno = saved;
    if (is_for_program)
        pf_run_program_handler(PF_DELIVERY(number, info, context), checks_alignment);
}
