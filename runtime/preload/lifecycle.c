#include "preload/lifecycle.h"

#include "base/objects.h"
#include "base/real_libc.h"
#include "base/signal_mask.h"
#include "calls/timing.h"
#include "limits/step_aside.h"
#include "process/facts.h"
#include "process/modules.h"
#include "process/output.h"
#include "process/scripts.h"
#include "process/sources.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "sources/probes/collector.h"
#include "sources/probes/group.h"
#include "sources/probes/plan.h"
#include "spool/spool.h"
#include "spool/step.h"
#include "spool/walls.h"

#include <stdlib.h>

static const struct pf_probe_plan *probes;

static void record_exit(const int *exit_code) {
    pf_spool_process()->exit_code = exit_code ? *exit_code & 0xff : -1;
    pf_spool_flag(PF_PROCESS_EXITED);
}

/* `exit_code` points to it, where it is known. */
static void finish(const int *exit_code, bool is_in_exit) {
    if (pf_owes_exit_code) {
        pf_spool_process()->seen_ns = pf_max(pf_spool_process()->seen_ns, pf_coarse_now());
        record_exit(exit_code);
    }
    if (!pf_is_own_process() || !pf_set_sampling(false))
        return;
    uint64_t mask = pf_signals_block();
    pf_spool_check();
    pf_threads_finish();
    if (!pf_is_kept_if_brief() && pf_step_is_brief(pf_now() - pf_spool_process()->started_ns) &&
        pf_spool_discard()) {
        pf_step_count_brief();
        pf_signals_restore(mask);
        return;
    }
    pf_record_last_figures();
    record_exit(exit_code);
    const char *closed = pf_group_leave();
    pf_signals_restore(mask);
    if (closed && exit_code)
        pf_become_collector(pf_probe_plan_at(probes, probes->python), closed, *exit_code,
                            is_in_exit);
}

static void finish_with_code(int exit_code, void *unused) {
    (void)unused;
    finish(&exit_code, true);
}

static void finish_without_code(void) {
    finish(NULL, true);
}

PF_EXPORT void _exit(int status) {
    finish(&status, false);
    if (pf_real_libc()->_exit)
        pf_real_libc()->_exit(status);
    for (;;)
        pf_bare_syscall(SYS_exit_group, status, 0, 0, 0, 0, 0);
}

PF_EXPORT void _Exit(int status) {
    _exit(status);
}

static void before_fork(void) {
    PF_TELL_SOURCES(before_fork);
}

static void in_parent(void) {
    PF_TELL_SOURCES(in_parent);
}

static void in_child(void) {
    int saved = errno;
    uint64_t mask = pf_signals_block();
    const int parent = pf_become_own_process();
    pf_owes_exit_code = pf_future_is_locked = false;
    pf_modules_after_fork();
    pf_scripts_after_fork();
    pf_stacks_forget();
    pf_walls_forget();
    const bool is_profiled = pf_may_sample() && !pf_has_stepped_aside && pf_spool_reopen();
    pf_set_sampling(is_profiled);
    if (is_profiled)
        pf_facts_after_fork(parent);
    pf_records_calls &= is_profiled;
    pf_timing_after_fork();
    PF_TELL_SOURCES(in_child, is_profiled);
    pf_threads_after_fork(is_profiled);
    pf_signals_restore(mask);
    errno = saved;
}

/*
 * glibc and musl have different names for these, and one that is missing would stop the program
 * from loading. Registered this early, the exit handler runs after every destructor.
 */
bool pf_follow_process(const struct pf_probe_plan *plan) {
    probes = plan;
    typedef void hook(void);
    int (*glibc_atfork)(hook *, hook *, hook *, void *) = pf_find_symbol("__register_atfork");
    if (glibc_atfork) {
        int (*at_exit)(void (*)(int, void *), void *) = pf_find_symbol("on_exit");
        return glibc_atfork(before_fork, in_parent, in_child, NULL) == 0 && at_exit &&
               at_exit(finish_with_code, NULL) == 0;
    }
    int (*atfork)(hook *, hook *, hook *) = pf_find_symbol("pthread_atfork");
    return atfork && atfork(before_fork, in_parent, in_child) == 0 &&
           atexit(finish_without_code) == 0;
}
