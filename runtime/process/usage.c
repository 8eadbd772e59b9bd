/* Runs in a signal handler. */
#include "process/usage.h"

#include "base/system.h"
#include "base/text.h"
#include "process/footprint.h"
#include "process/ticks.h"
#include "spool/spool.h"

#include <string.h>
#include <sys/prctl.h>

enum {
    /* A process is read this often, at first, and at last. */
    PROCESS_UPDATE_NS = 50 * 1000 * 1000,
    RAREST_UPDATE_NS = 200 * 1000 * 1000,
    /* Reading /proc costs as much as starting a thread, and a briefer one has hardly waited. */
    BRIEF_THREAD_NS = 2 * 1000 * 1000,
};

PF_THREAD_LOCAL int pf_sampled_tid;

uint64_t pf_waiting_ns(int tid) {
    char path[48] = "/proc/self/task/";
    char *end = pf_put_number(path + strlen(path), (unsigned)tid, 10);
    memcpy(end, "/schedstat", sizeof "/schedstat");
    char text[96];
    pf_read_file(path, text, sizeof text);
    const char *second = strchr(text, ' ');
    uint64_t waiting_ns = 0;
    return second && pf_digits(second + 1, 10, &waiting_ns) ? waiting_ns : 0;
}

static void advance(uint64_t *total, uint64_t *last, uint64_t now) {
    if (now > *last) {
        __atomic_fetch_add(total, now - *last, __ATOMIC_RELAXED);
        *last = now;
    }
}

static void read_affinity(const struct pf_thread_usage *usage) {
    pf_syscall(sched_getaffinity, usage->tid, sizeof usage->record->cpus, usage->record->cpus);
}

static void add_affinity(const struct pf_thread_usage *usage) {
    struct pf_process *process = pf_spool_process();
    const uint64_t *cpus = usage->record->cpus;
    read_affinity(usage);
    for (size_t i = 0; i < sizeof process->cpus / sizeof *process->cpus; i++)
        if (cpus[i] & ~process->cpus[i])
            __atomic_fetch_or(&process->cpus[i], cpus[i], __ATOMIC_RELAXED);
}

void pf_thread_usage_begin(struct pf_thread_usage *usage, struct pf_thread_record *record) {
    const struct pf_process *process = pf_spool_process();
    *usage =
        (struct pf_thread_usage){.record = record, .tid = pf_sampled_tid, .read_proc_ns = pf_now()};
    if (usage->tid == process->pid && !(process->flags & PF_PROCESS_FORKED)) {
        usage->user_ns = process->user_before_ns;
        usage->system_ns = process->system_before_ns;
        usage->waiting_ns = pf_waiting_ns(usage->tid);
    }
    if (!record->tid) {
        record->started_ns = record->seen_ns = usage->read_proc_ns;
        record->tid = usage->tid;
    }
    add_affinity(usage);
}

void pf_thread_usage_update(struct pf_thread_usage *usage, uint64_t now, bool is_last) {
    struct pf_thread_record *record = usage->record;
    struct rusage times;
    record->seen_ns = now;
    if ((!is_last || usage->tid == pf_sampled_tid) &&
        pf_syscall(getrusage, RUSAGE_THREAD, &times) == 0) {
        advance(&record->user_ns, &usage->user_ns, pf_nanoseconds(times.ru_utime));
        advance(&record->system_ns, &usage->system_ns, pf_nanoseconds(times.ru_stime));
        PF_ADD(record->sampled_ns, usage->unreported_ns);
        usage->unreported_ns = 0;
        usage->switches = (uint64_t)(times.ru_nvcsw + times.ru_nivcsw);
        /* It may have been named since its first sample, and may never end by itself. */
        pf_syscall(prctl, PR_GET_NAME, record->name);
    }
    if (now - usage->read_proc_ns >= (is_last ? BRIEF_THREAD_NS : PF_SECOND)) {
        usage->read_proc_ns = now;
        advance(&record->waiting_ns, &usage->waiting_ns, pf_waiting_ns(usage->tid));
        read_affinity(usage);
    }
}

static bool updating;
static uint64_t inherited_peak;

/* getrusage reports the peak of an earlier image, or of the parent, until this one passes it. */
static uint64_t read_peak(void) {
    static char text[4096];
    pf_read_file("/proc/self/status", text, sizeof text);
    const char *line = strstr(text, "VmHWM:");
    uint64_t kib = 0;
    return line && pf_digits(line + strcspn(line, "0123456789"), 10, &kib) ? kib * 1024 : 0;
}

void pf_process_usage_begin(void) {
    struct pf_process *process = pf_spool_process();
    struct rusage usage;
    pf_syscall(getrusage, RUSAGE_SELF, &usage);
    process->started_ns = process->seen_ns = pf_now();
    process->epoch_ns = pf_clock(CLOCK_REALTIME) - process->started_ns;
    process->user_ns = process->user_before_ns = pf_nanoseconds(usage.ru_utime);
    process->system_ns = process->system_before_ns = pf_nanoseconds(usage.ru_stime);
    process->max_rss_bytes = process->handler_ns = process->lost_accesses = 0;
    process->heap_bytes = process->heap_recent_bytes = process->heap_peak_bytes = 0;
    memset(process->cpus, 0, sizeof process->cpus);
    inherited_peak = (uint64_t)usage.ru_maxrss * 1024;
    pf_footprint_begin();
    updating = false;
}

void pf_process_usage_update(uint64_t now, bool is_last) {
    static uint64_t read_proc_ns;
    struct pf_process *process = pf_spool_process();
    const uint64_t age_ns = now - process->started_ns;
    const uint64_t pause_ns = pf_max(PROCESS_UPDATE_NS, pf_min(age_ns / 32, RAREST_UPDATE_NS));
    if ((!is_last && now < process->seen_ns + pause_ns) || !PF_TRY_LOCK(updating))
        return;
    struct rusage usage;
    pf_syscall(getrusage, RUSAGE_SELF, &usage);
    pf_ticks_calibrate();
    process->seen_ns = now;
    process->user_ns = pf_nanoseconds(usage.ru_utime);
    process->system_ns = pf_nanoseconds(usage.ru_stime);
    uint64_t peak = (uint64_t)usage.ru_maxrss * 1024;
    if (peak > inherited_peak) {
        process->max_rss_bytes = peak;
    } else if (is_last || now - read_proc_ns >= PF_SECOND) {
        read_proc_ns = now;
        process->max_rss_bytes = pf_max(process->max_rss_bytes, read_peak());
    }
    pf_footprint_update(now, is_last);
    PF_UNLOCK(updating);
}
