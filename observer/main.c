/*
 * perflow-observer FOLDER TASK:PID...
 *
 * It looks at the tasks, and all that they start, until its standard input can be read. Its
 * standard output is the reading end of a pipe, and it is killed when the writing end closes.
 */
#include "base/clock.h"
#include "base/environment.h"
#include "binaries.h"
#include "events.h"
#include "gpus/gpus.h"
#include "grammar/config.h"
#include "observer.h"
#include "sampling/plan.h"
#include "scripts.h"
#include "spool/file.h"
#include "spool/step.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_LOOK_MS = 2000, KILL_SWITCH_SWEEPS = 8 };

struct observer observer;

/* SIGKILL ends it even while it is stopped, so it cannot outlive whatever started it. */
static void tie_to_lifeline(void) {
    pf_syscall(fcntl, STDOUT_FILENO, F_SETOWN, pf_pid());
    pf_syscall(fcntl, STDOUT_FILENO, F_SETSIG, SIGKILL);
    pf_syscall(fcntl, STDOUT_FILENO, F_SETFL, O_ASYNC);
}

/* Where memory runs out, the kernel is to take the observer before any process of the job. */
static void offer_to_oom_killer(void) {
    const int fd = pf_open("/proc/self/oom_score_adj", O_WRONLY);
    if (fd >= 0) {
        pf_syscall(write, fd, "1000", 4);
        pf_close(fd);
    }
}

static void record_own_usage(void) {
    struct pf_process *own = pf_spool_process();
    own->seen_ns = observer.now;
    own->user_ns = own_cpu_ns() + gpus_cpu_ns();
    observer.record->look_ns = observer.look_ns;
}

/* Some kernels leave the rings out of a process's resident size. */
static void record_own_memory(void) {
    const char *status = proc_read(NULL, AT_FDCWD, 0, "/proc/self/status");
    const uint64_t bytes =
        status ? proc_field(status, "\nVmHWM:") * 1024 + ring_total_bytes() + gpus_memory_bytes()
               : 0;
    pf_spool_process()->max_rss_bytes = pf_max(pf_spool_process()->max_rss_bytes, bytes);
}

static bool open_spool(void) {
    struct pf_spool_plan plan = {.columns = pf_plan.columns};
#define NEED(kind, name, part)                                                                     \
    plan.needs[PF_SECTION_##kind] = (struct pf_section_need) {                                     \
        sizeof(struct name), .fraction = (part)                                                    \
    }
    NEED(OBSERVER, pf_observer, 1 << 20);
    NEED(OBSERVED_PROCESS, pf_observed_process, 32);
    NEED(OBSERVED_THREAD, pf_observed_thread, 256);
    NEED(OBSERVED_SIZE, pf_observed_size, 32);
    NEED(NODE_USAGE, pf_node_usage, 32);
    NEED(GPU, pf_gpu, 1 << 20);
    NEED(GPU_USAGE, pf_gpu_usage, 16);
    const int kib = pf_getenv_number((const char *const[]){"PERFLOW_SPOOL_KB", NULL});
    pf_spool_suffix = ".observer";
    if (!pf_spool_open(observer.folder,
                       (uint64_t)(kib > 0 ? kib : PF_DEFAULT_SPOOL_MB * 1024) * 1024, &plan))
        return false;
    observer.record = pf_spool_claim(PF_SECTION_OBSERVER);
    if (!observer.record)
        return false;
    pf_plan_record(&observer.spec);
    struct pf_process *own = pf_spool_process();
    own->started_ns = own->seen_ns = observer.started_ns;
    own->epoch_ns = pf_clock(CLOCK_REALTIME) - pf_now();
    own->hz = observer.spec.hz;
    PF_STORE(own->pid, pf_pid());
    return true;
}

/* A step that was too brief to keep may have had its folder emptied just before the file was made.
 */
static bool is_step_removed(void) {
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/step.facts", observer.folder);
    if (!observer.session || access(path, F_OK) == 0)
        return false;
    pf_spool_file_remove();
    rmdir(observer.folder);
    return true;
}

static bool begin(int count, char **tasks) {
    char error[PF_MESSAGE_MAX];
    if (!pf_spec_parse(pf_getenv("PERFLOW_SPEC"), pf_getenv("PERFLOW_SAMPLING_FREQ"), "",
                       &observer.spec, error))
        return false;
    pf_clock_find_vdso();
    observer.now = observer.started_ns = pf_now();
    observer.launch = pf_getenv("PERFLOW_LAUNCH");
    const int session = pf_getenv_number((const char *const[]){"PERFLOW_STEP_SESSION", NULL});
    observer.session = session > 0 ? session : 0;
    pf_step_join(observer.folder, &observer.spec);
    observer.is_automatic = pf_step_is_automatic();
    budget_begin(observer.is_automatic);
    proc_begin();
    pf_plan_make(&observer.spec, true);
    if (!open_spool() || is_step_removed())
        return false;
    gpus_begin();
    events_begin();
    discovery_begin(count, tasks);
    usage_begin();
    return true;
}

/* It moves to the job's CPUs, so that it takes nothing from other jobs on the node. */
static void follow_cpus(void) {
    static cpu_set_t own;
    if (memcmp(&own, &observer.cpus, sizeof own) == 0)
        return;
    own = observer.cpus;
    syscall(SYS_sched_setaffinity, 0, sizeof own, &own);
    gpus_follow_cpus();
}

static void sweep(void) {
    for (struct process *process = processes; process; process = process->next)
        process_read(process);
    processes_remove_gone();
    usage_record();
    events_review();
    follow_cpus();
}

/* The least time between sweeps. Where processes have the runtime, they keep their own totals. */
static uint64_t least_sweep_ns(uint64_t age_ns) {
    uint64_t usual_ns = (observer.is_automatic ? 500 : 50) * PF_MILLISECOND;
    if (!observer.spec.switches[PF_NOPRELOAD])
        usual_ns = pf_max(usual_ns, pf_min(age_ns / 32, 500 * PF_MILLISECOND));
    return pf_min(age_ns / 8, usual_ns);
}

static uint64_t recurring_cpu_ns(void) {
    return own_cpu_ns() - budget_occasional_ns;
}

/* Returns false once the site has turned profiling off. */
static bool look(bool is_last) {
    static uint64_t looked_ns, swept_ns, asked_ns, sweeps, looked_cpu_ns;
    observer.now = pf_now();
    pf_spool_check();
    /* A look that comes very late, as after a stop, stands only for its usual interval. */
    const uint64_t interval_ns = pf_min(observer.now - looked_ns, 2 * observer.look_ns);
    looked_ns = observer.now;
    discover();
    gpus_look();

    const uint64_t before_ns = recurring_cpu_ns();
    const uint64_t samples = events_drain();
    uint64_t apart_ns = recurring_cpu_ns() - before_ns;
    budget_measure(WORK_SAMPLE, apart_ns, samples);
    apart_ns = samples ? apart_ns : 0;

    const uint64_t age_ns = observer.now - observer.started_ns;
    /* Whatever they cost, a step's first moments get a few sweeps, each later by half. */
    const uint64_t most_ns = age_ns < 2 * PF_SECOND ? age_ns / 3 : UINT64_MAX;
    const uint64_t due_ns =
        pf_min(most_ns, pf_max(least_sweep_ns(age_ns), budget_interval(WORK_SWEEP)));
    if (is_last || observer.now - swept_ns >= due_ns) {
        const uint64_t from_ns = recurring_cpu_ns();
        sweep();
        swept_ns = observer.now;
        const uint64_t cost_ns = recurring_cpu_ns() - from_ns;
        budget_measure(WORK_SWEEP, cost_ns, 1);
        apart_ns += cost_ns;
        if (sweeps++ % KILL_SWITCH_SWEEPS == 0 || observer.now - asked_ns > age_ns / 3) {
            asked_ns = observer.now;
            record_own_memory();
            if (pf_step_is_stopped())
                return false;
        }
    } else {
        usage_look();
    }
    if (!is_last && !usage_is_suspended()) {
        sleeps_look(interval_ns);
        locks_look(interval_ns);
        scripts_look_at_gil(interval_ns);
    }
    copies_continue(is_last);

    const uint64_t cpu_ns = recurring_cpu_ns();
    if (looked_cpu_ns)
        budget_measure(WORK_LOOK, cpu_ns - looked_cpu_ns - apart_ns, 1);
    looked_cpu_ns = cpu_ns;
    budget_settle();
    record_own_usage();
    return true;
}

/* Returns false when the step has ended. The pauses vary, so as not to keep step with the job. */
static bool pause_until_next_look(void) {
    const uint64_t age_ns = pf_now() - observer.started_ns;
    const uint64_t wanted_ns = observer.is_automatic ? pf_min(age_ns / 16, 250 * PF_MILLISECOND)
                                                     : pf_min(age_ns / 200, 50 * PF_MILLISECOND);
    const uint64_t shortest_ns = pf_min(age_ns / 2 + 2 * PF_MILLISECOND, 10 * PF_MILLISECOND);
    observer.look_ns = pf_max(pf_max(shortest_ns, wanted_ns), budget_interval(WORK_LOOK));
    /* Whatever they cost, a step's first seconds get some looks, lest a long sleep be missed. */
    const uint64_t latest_ns = age_ns / (observer.is_automatic ? 2 : 10) + 4 * PF_MILLISECOND;
    observer.look_ns = pf_min(observer.look_ns, latest_ns);
    observer.look_ns = pf_min(observer.look_ns, LONGEST_LOOK_MS * PF_MILLISECOND);
    events_tune();
    return wakeups_pause(observer.look_ns * 3 / 4 +
                         (pf_mix(pf_now()) >> 16) % (observer.look_ns / 2));
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("perflow-observer is started by PerFlow itself. Use `perflow run`.\n", stderr);
        return 2;
    }
    tie_to_lifeline();
    offer_to_oom_killer();
    observer.folder = argv[1];
    if (!begin(argc - 2, argv + 2))
        return 1;
    bool is_allowed = look(false);
    while (is_allowed && pause_until_next_look())
        is_allowed = look(false);
    if (is_allowed)
        look(true);
    else
        observer.record->gaps |= PF_GAP_STOPPED;
    gpus_end();
    record_own_memory();
    pf_spool_flag(PF_PROCESS_EXITED);
    return 0;
}
