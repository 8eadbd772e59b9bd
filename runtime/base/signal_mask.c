/* Runs in a signal handler. */
#include "base/signal_mask.h"

#include "base/system.h"

uint64_t pf_signals_block(void) {
    uint64_t all = UINT64_MAX;
    uint64_t previous = UINT64_MAX; /* if the call is not made. No real mask has SIGKILL. */
    pf_syscall(rt_sigprocmask, SIG_SETMASK, &all, &previous, sizeof all);
    return previous;
}

/* Signals that were blocked are opened again, even if the runtime has stepped aside meanwhile. */
void pf_signals_restore(uint64_t mask) {
    if (!(mask & pf_signal_bit(SIGKILL)))
        pf_bare_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask, 0, 0);
}
