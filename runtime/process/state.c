/* Runs in a signal handler. */
#include "process/state.h"

#include "base/signal_mask.h"
#include "spool/spool.h"
#include "spool/step.h"

bool pf_records_calls;

static int own_pid;
static bool sampling, is_notable;

bool pf_is_own_process(void) {
    return !PF_LOAD(pf_has_stepped_aside) && pf_pid() == own_pid;
}

bool pf_may_sample(void) {
    return __atomic_load_n(&sampling, __ATOMIC_SEQ_CST);
}

bool pf_is_sampling(void) {
    return PF_LOAD(sampling) && pf_is_own_process();
}

int pf_become_own_process(void) {
    const int before = own_pid;
    own_pid = pf_pid();
    is_notable = false;
    return before;
}

bool pf_set_sampling(bool now) {
    return __atomic_exchange_n(&sampling, now, __ATOMIC_SEQ_CST);
}

void pf_keep_process(bool even_if_brief) {
    if (!pf_step_is_automatic())
        return;
    uint64_t mask = pf_signals_block();
    is_notable |= even_if_brief;
    pf_spool_keep();
    pf_signals_restore(mask);
}

bool pf_is_kept_if_brief(void) {
    return is_notable;
}
