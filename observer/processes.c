/* The step's processes: their arrival, their counters, their execs and their ends. */
#include "maps.h"
#include "observer.h"

#include <stdlib.h>

enum { BUCKETS = 2 * MOST_PROCESSES };

struct process *processes;

static struct process **last_link = &processes;
static struct process *by_pid[BUCKETS]; /* a cache of the list */
static unsigned count;

struct process *process_find(int pid) {
    struct process **cached = &by_pid[(unsigned)pid % BUCKETS];
    for (struct process *each = processes; each && !(*cached && (*cached)->pid == pid);
         each = each->next)
        if (each->pid == pid)
            *cached = each;
    return *cached && (*cached)->pid == pid ? *cached : NULL;
}

void process_note_gap(struct process *process, enum pf_gap gap) {
    process->facts.gaps |= gap;
    image_store(process);
}

/* /proc has it in ticks since the boot, on a clock that goes on while the machine sleeps. */
static uint64_t start_of(const struct proc_stat *stat) {
    const uint64_t since_boot_ns = pf_clock(CLOCK_BOOTTIME);
    const uint64_t started_ns = stat->start_ticks * TICK_NS + TICK_NS / 2;
    const uint64_t now = pf_now();
    return now - pf_min(now - 1, since_boot_ns - pf_min(since_boot_ns, started_ns));
}

static void describe(struct process *process) {
    process->is_described = true;
    if (!process->parent && observer.session)
        cgroup_find(process);
    OCCASIONALLY(image_describe(process));
    threads_list(process);
}

struct process *process_add(int pid, int folder, const struct proc_stat *stat,
                            struct process *parent, int task) {
    struct process *process = count < MOST_PROCESSES ? calloc(1, sizeof *process) : NULL;
    if (!process || !descriptors_take(1)) {
        free(process);
        observer.record->gaps |= PF_GAP_OBSERVER_LIMIT;
        return NULL;
    }
    *process = (struct process){.parent = parent, .pid = pid, .folder = folder, .stat = *stat};
    process->facts = (struct pf_observed_process){
        .started_ns = start_of(stat),
        .seen_ns = observer.now,
        .pid = pid,
        .inner_pid = pid,
        .task = task,
        .mpi_rank = -1,
        .mpi_size = -1,
        .flags = stat->is_forked ? PF_OBSERVED_FORKED : 0,
    };
    count++;
    *last_link = process;
    last_link = &process->next;
    return process;
}

static void start_next_image(struct process *process) {
    struct pf_observed_process *facts = &process->facts;
    maps_drop(process);
    process->footprint = (struct footprint){0};
    process->timers_read_ns = 0;
    facts->flags &= PF_OBSERVED_EXECED;
    facts->gaps = 0;
    facts->max_rss_bytes = facts->file_bytes = 0;
    if (process->number) { /* an image that had no record is taken for a part of this one */
        facts->parent = process->number;
        facts->flags = PF_OBSERVED_EXECED;
        facts->started_ns = (pf_max(facts->seen_ns, process->checked_ns) + observer.now) / 2;
        process->number = 0;
        threads_start_image(process);
    }
    describe(process);
}

bool process_check(struct process *process) {
    if (process->is_gone || process->checked_ns == observer.now)
        return !process->is_gone;
    const struct proc_stat before = process->stat;
    const char *text = proc_read(&process->stat_file, process->folder, 0, "stat");
    if (!text || !proc_parse_stat(text, &process->stat)) {
        process->is_gone = errno != EMFILE && errno != ENFILE && errno != ENOMEM;
        return false;
    }
    const struct proc_stat *stat = &process->stat;
    /* The addresses read as 0 in the middle of an exec, and once the main thread has ended. */
    const bool has_moved =
        stat->stack && stat->code && (stat->stack != before.stack || stat->code != before.code);
    if (stat->state == 'Z' && stat->threads <= 1) {
        process->is_gone = true;
    } else if (!process->is_described) {
        process->facts.flags = stat->is_forked ? PF_OBSERVED_FORKED : 0;
        /* In the middle of an exec, it has its new program and no arguments yet. */
        const bool is_loading = !stat->code && stat->state != 'Z';
        if ((!process->is_task || !stat->is_forked) && !is_loading)
            describe(process);
    } else if (has_moved || stat->is_forked != before.is_forked) {
        start_next_image(process);
    }
    process->checked_ns = observer.now;
    return !process->is_gone;
}

static void read_times(struct process *process) {
    struct pf_observed_process *facts = &process->facts;
    const struct proc_stat *stat = &process->stat;
    /* The kernel's encoding of another process's CPU clock. It is exact, where stat is not. */
    const clockid_t clock = (clockid_t)(~(unsigned)process->pid << 3 | 2);
    struct timespec time = {0};
    pf_syscall(clock_gettime, clock, &time);
    const uint64_t cpu_ns = pf_max((uint64_t)time.tv_sec * PF_SECOND + (uint64_t)time.tv_nsec,
                                   stat->user_ns + stat->system_ns);
    facts->user_ns = user_part(cpu_ns, stat);
    facts->system_ns = cpu_ns - facts->user_ns;
    facts->children_user_ns = stat->children_user_ns;
    facts->children_system_ns = stat->children_system_ns;
    facts->seen_ns = observer.now;
}

static void read_bytes(struct process *process) {
    const char *text = proc_read(&process->io_file, process->folder, 0, "io");
    if (!text)
        return;
    struct pf_observed_process *facts = &process->facts;
    facts->bytes_read = proc_field(text, "rchar:");
    facts->bytes_written = proc_field(text, "wchar:");
    /* A thread's own file leaves out the children, so a shell is not charged with its commands'. */
    if (process->stat.has_reaped && process->stat.threads == 1)
        text = proc_read(NULL, process->folder, process->pid, "io") ?: "";
    facts->own_bytes_read = proc_field(text, "rchar:");
    facts->own_bytes_written = proc_field(text, "wchar:");
}

static uint64_t pipe_at(const struct process *process, const char *descriptor) {
    char target[32] = "";
    uint64_t inode = 0;
    pf_syscall(readlinkat, process->folder, descriptor, target, sizeof target - 1);
    const char *digits = pf_after(target, "pipe:[");
    return digits && pf_digits(digits, 10, &inode) ? inode : 0;
}

/* They are read once for each image, when a shell has long finished connecting them. */
static void read_pipes(struct process *process) {
    if (process->pipes_read_for == process->number)
        return;
    process->pipes_read_for = process->number;
    process->facts.input_pipe = pipe_at(process, "fd/0");
    process->facts.output_pipe = pipe_at(process, "fd/1");
}

/* The more records there are, the longer a process must last to get one. */
static bool is_worth_record(const struct process *process) {
    const uint64_t records = pf_spool_count(PF_SECTION_OBSERVED_PROCESS);
    const uint64_t least_ns = 20 * PF_MILLISECOND + records * records * 10000;
    return process->is_task || observer.now >= process->facts.started_ns + least_ns;
}

void process_read(struct process *process) {
    const bool is_alive = process_check(process);
    if (!process->is_described || (!is_alive && process->stat.state != 'Z'))
        return;
    const uint64_t cpu_before_ns = process->facts.user_ns + process->facts.system_ns;
    read_times(process);
    read_bytes(process);
    if (is_worth_record(process))
        image_record(process);
    const bool has_run = process->facts.user_ns + process->facts.system_ns != cpu_before_ns;
    if (is_alive && (has_run || !process->footprint.virtual))
        memory_read(process);
    if (is_alive && process->stat.threads != process->thread_count)
        threads_list(process);
    threads_read(process, false);
    if (is_alive && process->number) {
        maps_keep_current(process);
        read_pipes(process);
    }
    image_store(process);
}

static void remove_process(struct process *process) {
    threads_remove(process);
    process->facts.ended_ns = observer.now;
    image_store(process);
    /* Otherwise its times have passed to the parent that waited for it. */
    if (!process->parent && !process->was_waited_for)
        usage_add_orphan(process);
    for (struct process *other = process->next; other; other = other->next) {
        if (other->parent == process) {
            other->parent = NULL;
            other->was_waited_for = other->is_gone;
        }
    }
    maps_drop(process);
    image_leave_rank(process);
    proc_release(&process->stat_file);
    proc_release(&process->status_file);
    proc_release(&process->io_file);
    pf_close(process->folder);
    descriptors_return(1);
    by_pid[(unsigned)process->pid % BUCKETS] = NULL;
    count--;
    free(process->texts);
    free(process);
}

void processes_remove_gone(void) {
    struct process **link = &processes;
    while (*link) {
        struct process *process = *link;
        if (process->is_gone) {
            *link = process->next;
            remove_process(process);
        } else {
            link = &process->next;
        }
    }
    last_link = link;
}
