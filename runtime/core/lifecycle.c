#include "core/lifecycle.h"

#include "core/environment.h"
#include "core/facts.h"
#include "core/libc.h"
#include "core/memory.h"
#include "core/modules.h"
#include "core/next.h"
#include "core/objects.h"
#include "core/preload.h"
#include "core/routes.h"
#include "core/step.h"
#include "core/system.h"
#include "core/threads.h"
#include "core/ticks.h"
#include "core/weak.h"
#include "core/workers.h"
#include "grammar/config.h"
#include "heap/heap.h"
#include "io/files.h"
#include "limits/requests.h"
#include "limits/seccomp.h"
#include "probes/collector.h"
#include "probes/group.h"
#include "probes/plan.h"
#include "probes/probes.h"
#include "signals/actions.h"
#include "signals/restart.h"
#include "signals/signals.h"
#include "spool/pflw.h"
#include "spool/spool.h"
#include "unwind/rules.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct pf_recording pf_recording;

static int own_pid;
static bool sampling;
static bool owes_exit_code; /* it has stepped aside, and the spool is this process's */
static bool is_notable;     /* however brief: a task, an mpirun or an MPI rank */
static const struct pf_probe_plan *probes; /* of an instrumented program */

/* Set when the runtime was preloaded by hand, not by the plugin or `perflow run`. */
static struct {
    char folder[PATH_MAX];
    uint64_t since_ns;
} by_hand;

bool pf_is_own_process(void) {
    return !PF_LOAD(pf_has_stepped_aside) && pf_pid() == own_pid;
}

bool pf_may_sample(void) {
    return __atomic_load_n(&sampling, __ATOMIC_SEQ_CST);
}

bool pf_is_sampling(void) {
    return PF_LOAD(sampling) && pf_is_own_process();
}

void pf_keep_process(bool even_if_brief) {
    if (!pf_step_is_automatic())
        return;
    uint64_t mask = pf_signals_block();
    is_notable |= even_if_brief;
    pf_spool_keep();
    pf_signals_restore(mask);
}

void pf_fit_address_space(void) {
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

static void record_last_figures(void) {
    pf_spool_keep();
    pf_modules_refresh(2 * PF_MILLISECOND);
    pf_process_usage_update(pf_now(), true);
    if (by_hand.folder[0] && !(pf_spool_process()->flags & PF_PROCESS_LAUNCHER))
        pf_pflw_write(by_hand.folder, by_hand.since_ns);
}

static void record_exit(const int *exit_code) {
    pf_spool_process()->exit_code = exit_code ? *exit_code & 0xff : -1;
    pf_spool_flag(PF_PROCESS_EXITED);
}

static void stop_recording(enum pf_process_flag reason) {
    pf_recording = (struct pf_recording){0};
    pf_heap_stop();
    pf_threads_await_quiet();
    pf_spool_check();
    pf_threads_finish();
    record_last_figures();
    pf_spool_flag(reason);
    pf_spool_detach();
    owes_exit_code = true;
}

void pf_step_aside(enum pf_process_flag reason) {
    static bool lock;
    const int saved = errno;
    uint64_t mask = pf_signals_block();
    pf_lock(&lock);
    if (!pf_has_stepped_aside) {
        const bool is_own = pf_is_own_process();
        if (is_own && __atomic_exchange_n(&sampling, false, __ATOMIC_SEQ_CST))
            stop_recording(reason);
        else if (PF_LOAD(sampling)) /* a child of a bare clone, which has its parent's spool */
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

/* `exit_code` points to it, where it is known. */
static void finish(const int *exit_code, bool is_in_exit) {
    if (owes_exit_code) {
        pf_spool_process()->seen_ns = pf_max(pf_spool_process()->seen_ns, pf_coarse_now());
        record_exit(exit_code);
    }
    if (!pf_is_own_process() || !__atomic_exchange_n(&sampling, false, __ATOMIC_ACQ_REL))
        return;
    uint64_t mask = pf_signals_block();
    pf_spool_check();
    pf_threads_finish();
    if (!is_notable && pf_step_is_brief(pf_now() - pf_spool_process()->started_ns)) {
        pf_spool_discard();
        pf_step_count_brief();
        pf_signals_restore(mask);
        return;
    }
    record_last_figures();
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
    if (pf_next()->_exit)
        pf_next()->_exit(status);
    for (;;)
        pf_bare_syscall(SYS_exit_group, status, 0, 0, 0, 0, 0);
}

PF_EXPORT void _Exit(int status) {
    _exit(status);
}

static void continue_in_child(void) {
    int saved = errno;
    uint64_t mask = pf_signals_block();
    int parent = own_pid;
    own_pid = pf_pid();
    is_notable = owes_exit_code = pf_future_is_locked = false;
    pf_modules_after_fork();
    pf_stacks_forget();
    sampling = sampling && !pf_has_stepped_aside && pf_spool_reopen();
    if (sampling)
        pf_facts_after_fork(parent);
    pf_recording.calls &= sampling;
    pf_recording.openmp &= sampling;
    pf_recording.io &= sampling;
    pf_recording.mpi = pf_recording.waits = false; /* MPI belongs to the parent */
    pf_workers_after_fork();
    pf_probes_after_fork(sampling);
    pf_files_after_fork();
    pf_heap_in_child(sampling);
    pf_threads_after_fork(sampling);
    pf_signals_restore(mask);
    errno = saved;
}

/* Only someone who preloads by hand is told: under the plugin, the job's output is not ours. */
static void complain(const char *what, const char *detail) {
    if (!pf_getenv("PERFLOW_SPOOL_DIR"))
        pf_print(STDERR_FILENO, "perflow: %s%s The program runs unprofiled.\n", what, detail);
}

static void make_folders(const char *path) {
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        pf_syscall(mkdirat, AT_FDCWD, partial, 0777);
    }
    pf_syscall(mkdirat, AT_FDCWD, partial, 0777);
}

static const char *output_folder(void) {
    const char *folder = pf_getenv("PERFLOW_LAUNCH_SPOOL_DIR");
    folder = folder ? folder : pf_getenv("PERFLOW_SPOOL_DIR");
    if (folder)
        return folder;
    folder = pf_getenv("PERFLOW_OUTPUT_DIR");
    folder = folder ? folder : "/tmp";
    make_folders(folder);
    __typeof__(realpath) *resolve = PF_IN_LIBC("realpath");
    if (!resolve(folder, by_hand.folder))
        return folder;
    if (folder[0] != '/') /* a child may start in another directory */
        pf_setenv("PERFLOW_OUTPUT_DIR", by_hand.folder);

    const char *since = pf_getenv("PERFLOW_SINCE");
    if (!since || !pf_number(since, 0, UINT64_MAX, &by_hand.since_ns)) {
        char now[24];
        by_hand.since_ns = pf_clock(CLOCK_REALTIME_COARSE); /* the clock of file times */
        snprintf(now, sizeof now, "%llu", (unsigned long long)by_hand.since_ns);
        pf_setenv("PERFLOW_SINCE", now);
    }
    return by_hand.folder;
}

/*
 * glibc and musl have different names for these, and one that is missing would stop the program
 * from loading. Registered this early, the exit handler runs after every destructor.
 */
static bool follow_process(void) {
    typedef void hook(void);
    int (*glibc_atfork)(hook *, hook *, hook *, void *) = pf_find_symbol("__register_atfork");
    if (glibc_atfork) {
        int (*at_exit)(void (*)(int, void *), void *) = pf_find_symbol("on_exit");
        return glibc_atfork(pf_heap_before_fork, pf_heap_in_parent, continue_in_child, NULL) == 0 &&
               at_exit && at_exit(finish_with_code, NULL) == 0;
    }
    int (*atfork)(hook *, hook *, hook *) = pf_find_symbol("pthread_atfork");
    return atfork && atfork(pf_heap_before_fork, pf_heap_in_parent, continue_in_child) == 0 &&
           atexit(finish_without_code) == 0;
}

/* An instrumented program that nobody profiles stores its own run. */
static bool is_on_its_own(void) {
    return probes && !pf_getenv("PERFLOW_LAUNCH_SPOOL_DIR") && !pf_getenv("PERFLOW_SPOOL_DIR") &&
           !pf_getenv("PERFLOW_OUTPUT_DIR");
}

static bool open_spool(const char *folder, struct pf_spool_needs needs) {
    int kib = pf_getenv_number((const char *const[]){"PERFLOW_SPOOL_KB", NULL});
    needs.probes = probes ? probes->probe_count : 0;
    needs.catalog_bytes = probes ? probes->catalog_length : 0;
    if (folder &&
        pf_spool_open(folder, (uint64_t)(kib > 0 ? kib : PF_DEFAULT_SPOOL_MB * 1024) * 1024, needs))
        return true;
    char error[PF_MESSAGE_MAX];
    snprintf(error, sizeof error, "cannot write to %.300s. Set %s", folder ? folder : "the spool",
             is_on_its_own() ? "TMPDIR" : "PERFLOW_OUTPUT_DIR");
    complain(error, " to a folder with room, and check `ulimit -f`.");
    return false;
}

static void start(bool is_under_valgrind) {
    static struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    probes = pf_probes_load();
    const bool on_its_own = is_on_its_own();
    const char *text = pf_getenv("PERFLOW_SPEC");
    text = !text && on_its_own ? pf_probe_plan_at(probes, probes->spec) : text;
    if (!pf_spec_parse(text, pf_getenv("PERFLOW_SAMPLING_FREQ"), "PERFLOW_SPEC=", &spec, error)) {
        complain(error, "");
        return;
    }
    if (spec.switches[PF_OFF] || (!probes && pf_preload_has_strayed()))
        return;
    const char *folder = on_its_own ? pf_group_join(text) : output_folder();
    if (!on_its_own && !pf_step_admits(folder, &spec))
        return;
    const struct pf_recording recording = {
        .calls = true,
        .mpi = !spec.switches[PF_NOMPI],
        .openmp = !on_its_own || probes->openmp,
        .waits = spec.switches[PF_WAITS] && !spec.switches[PF_NOMPI],
        .io = spec.switches[PF_IO],
    };
    const bool accesses = spec.switches[PF_MEM];
    const bool heap = spec.switches[PF_HEAP] || accesses; /* which are put down to heap blocks */
    pf_plan_make(&spec, pf_step_is_automatic());
    if (!open_spool(folder,
                    (struct pf_spool_needs){pf_plan.columns, recording.waits, recording.io, heap,
                                            accesses, .may_be_brief = pf_step_is_automatic()}))
        return;
    own_pid = pf_pid();
    pf_use_frame_pointers = spec.frame_pointers;
    pf_facts_record(&spec, text);
    pf_modules_refresh(0);
    if (probes || pf_spool_process()->flags & PF_PROCESS_MPIRUN ||
        own_pid == pf_getenv_number((const char *const[]){"SLURM_TASK_PID", NULL}))
        pf_keep_process(true);
    if (!follow_process() || !pf_actions_install())
        return;
    if (pf_plan.columns && !pf_restart_is_reliable())
        pf_plan_forbid_overflow();
    if (pf_facts_name_interpreter())
        pf_requests_redirect_libc();
    if (heap)
        pf_heap_configure(spec.exact_heap ? PF_HEAP_EXACT : PF_HEAP_SAMPLED, accesses);
    if (accesses)
        pf_accesses_configure();
    PF_STORE(sampling, true);
    /* Valgrind has signal frames of its own, and it would be Valgrind that is sampled. */
    if (is_under_valgrind) {
        pf_weak_hide_unwrapped(false);
        pf_step_aside(PF_PROCESS_VALGRIND);
        return;
    }
    pf_threads_begin();
    pf_ticks_begin();
    if (!pf_workers_begin())
        return;
    pf_recording = recording;
    if (probes) {
        pf_step_keep(folder);
        pf_probes_begin();
    }
}

__attribute__((constructor)) void pf_start(void) {
    static bool started;
    if (PF_LOAD(started) || !PF_TRY_LOCK(started))
        return;
    int saved = errno;
    pf_next();
    const bool is_under_valgrind = strstr(pf_getenv("LD_PRELOAD") ?: "", "/vgpreload_core");
    if (is_under_valgrind)
        pf_memory_stop_probing();
    pf_routes_begin();
    pf_preload_begin();
    pf_ticks_find_kernel_clock();
    const bool is_admitted = pf_seccomp_admits();
    /* A setuid program must not write where its caller says. */
    if (is_admitted && !pf_auxv(AT_SECURE))
        start(is_under_valgrind);
    pf_preload_leave_if_launcher();
    pf_weak_hide_unwrapped(pf_recording.mpi && pf_facts_suggest_mpi(pf_step_is_automatic()));
    if (!is_admitted)
        PF_STORE(pf_has_stepped_aside, true);
    errno = saved;
}
