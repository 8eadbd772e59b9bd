#include "limits/step_aside.h"

#include "process/output.h"
#include "process/sources.h"
#include "process/state.h"
#include "process/ticks.h"
#include "sampling/threads.h"
#include "signals/actions.h"
#include "signals/signals.h"
#include "spool/spool.h"

bool pf_owes_exit_code;

static void stop_recording(enum pf_process_flag reason) {
    pf_records_calls = false;
    PF_TELL_SOURCES(stop);
    pf_threads_await_quiet();
    pf_spool_check();
    pf_threads_finish();
    pf_record_last_figures();
    pf_spool_flag(reason);
    pf_spool_detach();
    pf_owes_exit_code = true;
}

void pf_step_aside(enum pf_process_flag reason) {
    static bool lock;
    const int saved = errno;
    uint64_t mask = pf_signals_block();
    pf_lock(&lock);
    if (!pf_has_stepped_aside) {
        const bool is_own = pf_is_own_process();
        if (is_own && pf_set_sampling(false))
            stop_recording(reason);
        else if (pf_may_sample()) /* a child of a bare clone, which has its parent's spool */
            pf_spool_flag(reason);
        pf_actions_uninstall();
        pf_altstack_end();
        mask |= pf_signal_is_masked(NULL) ? PF_SAMPLE_SIGNAL_BIT : 0;
        if (is_own)
            pf_threads_await_quiet();
        pf_ticks_stop();
        PF_STORE(pf_has_stepped_aside, true);
    }
    PF_UNLOCK(lock);
    pf_signals_restore(mask);
    errno = saved;
}
