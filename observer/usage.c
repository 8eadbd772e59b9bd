/* The step on this node over time: its CPU, memory and I/O, and the time that was kept from it. */
#include "observer.h"

#include <string.h>

/* An interval is this part of the step's age, so a week has some 1,200. */
enum { INTERVALS_PER_AGE = 100, SHORTEST_INTERVAL_NS = 100 * 1000 * 1000 };

struct totals {
    uint64_t cpu_ns, bytes_read, bytes_written;
};

static struct totals of_ended; /* the tasks and orphans, for which no process of the step waits */
static struct totals recorded;
static uint64_t recorded_ns;
static uint64_t looked_memory_bytes; /* the most since the last sweep */
static bool is_suspended;

static void add(struct totals *totals, const struct process *process) {
    const struct pf_observed_process *facts = &process->facts;
    totals->cpu_ns +=
        facts->user_ns + facts->system_ns + facts->children_user_ns + facts->children_system_ns;
    totals->bytes_read += facts->bytes_read;
    totals->bytes_written += facts->bytes_written;
}

void usage_add_orphan(const struct process *process) {
    add(&of_ended, process);
}

/* A child's totals pass to its parent a moment after it has ended, so the sum can dip. */
static uint64_t advance(uint64_t *total, uint64_t now) {
    const uint64_t before = *total;
    *total = pf_max(before, now);
    return *total - before;
}

/* What the host took of the step's CPUs since the last call, for each second that they were busy.
 */
static double stolen_share(void) {
    static struct held_file file;
    static uint64_t busy_before, stolen_before;
    static int cpus_before;
    static bool is_virtual = true;
    const char *text = is_virtual ? proc_read(&file, AT_FDCWD, 0, "/proc/stat") : NULL;
    uint64_t busy = 0;
    uint64_t stolen = 0;
    int cpus = 0;
    /* The CPU's number; user, nice, system, idle, iowait, irq, softirq and steal. */
    uint64_t ticks[9];
    is_virtual = text && proc_numbers(text + strlen("cpu"), ticks + 1, 8) == 8 && ticks[8];
    while (is_virtual && (text = strstr(text + 1, "\ncpu"))) {
        if (proc_numbers(text + strlen("\ncpu"), ticks, 9) == 9 && ticks[0] < CPU_SETSIZE &&
            CPU_ISSET(ticks[0], &observer.cpus)) {
            busy += ticks[1] + ticks[2] + ticks[3] + ticks[6] + ticks[7];
            stolen += ticks[8];
            cpus++;
        }
    }
    const bool is_comparable = cpus == cpus_before && busy > busy_before && stolen >= stolen_before;
    const double share =
        is_comparable ? (double)(stolen - stolen_before) / (double)(busy - busy_before) : 0;
    busy_before = busy;
    stolen_before = stolen;
    cpus_before = cpus;
    return share;
}

/* Slurm stops every process, or freezes their cgroup. A shell's Ctrl-Z stops them too. */
static bool find_suspension(void) {
    bool are_stopped = processes;
    bool is_any_running = false;
    for (const struct process *process = processes; process; process = process->next) {
        are_stopped &= process->stat.state == 'T' || process->stat.state == 'Z';
        is_any_running |= process->stat.state == 'R';
    }
    return are_stopped || (!is_any_running && cgroup_is_frozen());
}

bool usage_is_suspended(void) {
    return is_suspended;
}

void usage_begin(void) {
    recorded_ns = observer.started_ns;
}

void usage_look(void) {
    uint64_t bytes = 0;
    if (cgroup_memory(&bytes))
        looked_memory_bytes = pf_max(looked_memory_bytes, bytes);
}

void usage_record(void) {
    static struct pf_node_usage current;
    static struct pf_node_usage *record;
    static uint64_t unjudged_cpu_ns, judged_ns;
    const uint64_t age_ns = recorded_ns - observer.started_ns;
    if (!record || current.ended_ns - current.began_ns >=
                       pf_max(SHORTEST_INTERVAL_NS, age_ns / INTERVALS_PER_AGE)) {
        struct pf_node_usage *next = pf_spool_try_claim(PF_SECTION_NODE_USAGE, 1);
        if (next) { /* or else the last one goes on */
            record = next;
            current = (struct pf_node_usage){.began_ns = recorded_ns};
        }
    }
    struct totals totals = of_ended;
    for (const struct process *process = processes; process; process = process->next)
        add(&totals, process);
    const uint64_t cpu_ns = advance(&recorded.cpu_ns, totals.cpu_ns);
    current.cpu_ns += cpu_ns;
    current.bytes_read += advance(&recorded.bytes_read, totals.bytes_read);
    current.bytes_written += advance(&recorded.bytes_written, totals.bytes_written);
    current.memory_bytes =
        pf_max(pf_max(current.memory_bytes, looked_memory_bytes), memory_of_step());
    looked_memory_bytes = 0;

    /* A change of state is taken to have come halfway between two sweeps. */
    const bool was_suspended = is_suspended;
    is_suspended = find_suspension();
    if (!was_suspended || !is_suspended || !cpu_ns)
        current.suspended_ns += (observer.now - recorded_ns) * (was_suspended + is_suspended) / 2;

    unjudged_cpu_ns += cpu_ns;
    if (!judged_ns || !processes ||
        observer.now - judged_ns >= pf_max(PF_SECOND / 2, age_ns / 20)) {
        current.stolen_ns += (uint64_t)(stolen_share() * (double)unjudged_cpu_ns);
        unjudged_cpu_ns = 0;
        judged_ns = CPU_COUNT(&observer.cpus) ? observer.now : 0;
    }
    current.ended_ns = recorded_ns = observer.now;
    if (record)
        *record = current;
}
