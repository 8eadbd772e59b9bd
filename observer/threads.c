/* The threads of the step's processes: their counters, and whether the runtime samples them. */
#include "events.h"
#include "observer.h"

#include <stdlib.h>
#include <string.h>

enum { NEW_NS = 100 * 1000 * 1000, FEW_THREADS = 16 };

static unsigned count;

static struct thread *find_thread(const struct process *process, int tid) {
    struct thread *thread = process->threads;
    while (thread && thread->tid != tid)
        thread = thread->next;
    return thread;
}

struct listing {
    struct process *process;
    struct thread *
        *link; /* the kernel lists threads in the order of their start, as this list is */
};

static void add_thread(int tid, void *data) {
    struct listing *listing = data;
    struct thread **link = listing->link;
    while (*link && (*link)->tid != tid)
        link = &(*link)->next;
    if (*link) {
        listing->link = &(*link)->next;
        return;
    }
    if (find_thread(listing->process, tid))
        return;
    struct thread *thread = count < MOST_THREADS ? calloc(1, sizeof *thread) : NULL;
    if (!thread) {
        observer.record->gaps |= PF_GAP_OBSERVER_LIMIT;
        return;
    }
    *thread = (struct thread){.process = listing->process, .tid = tid, .found_ns = observer.now};
    memcpy(thread->name, listing->process->stat.name, sizeof thread->name);
    *link = thread;
    listing->link = &thread->next;
    listing->process->thread_count++;
    listing->process->timers_read_ns = 0;
    count++;
}

void threads_list(struct process *process) {
    const int folder = (int)pf_syscall(openat, process->folder, "task", O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return;
    proc_list(folder, 0, add_thread, &(struct listing){process, &process->threads});
    pf_close(folder);
}

static void store(const struct thread *thread) {
    struct pf_thread_record *record = thread->record;
    const uint64_t cpu_ns = thread->cpu_ns - thread->cpu_before_ns;
    record->seen_ns = thread->read_ns;
    record->user_ns =
        pf_min(cpu_ns, thread->user_ns - pf_min(thread->user_ns, thread->user_before_ns));
    record->system_ns = cpu_ns - record->user_ns;
    record->waiting_ns = thread->waiting_ns - thread->waiting_before_ns;
    memcpy(record->name, thread->name, sizeof record->name);
    memcpy(record->cpus, &thread->cpus, sizeof record->cpus);
}

bool thread_record(struct thread *thread) {
    if (thread->record || !image_record(thread->process))
        return thread->record;
    /* The two sections must stay in step, and either can be the one to find the disk full. */
    static struct pf_observed_thread *observed;
    observed = observed ?: pf_spool_try_claim(PF_SECTION_OBSERVED_THREAD, 1);
    struct pf_thread_record *record = observed ? pf_spool_try_claim(PF_SECTION_THREADS, 1) : NULL;
    if (!record) {
        observer.record->gaps |= PF_GAP_OBSERVER_LIMIT;
        return false;
    }
    observed->process = thread->process->number;
    observed = NULL;
    /* It was found after it had run or waited for a while, and not before its image began. */
    const uint64_t lived_ns = thread->cpu_ns + thread->waiting_ns;
    const uint64_t image_ns = thread->process->facts.started_ns;
    const uint64_t started_ns =
        pf_min(thread->found_ns, thread->read_ns - pf_min(thread->read_ns, lived_ns));
    record->started_ns =
        thread->tid == thread->process->pid ? image_ns : pf_max(image_ns, started_ns);
    record->tid = thread->tid;
    thread->record = record;
    thread->number = (uint32_t)pf_spool_index(PF_SECTION_THREADS, record);
    store(thread);
    return true;
}

/*
 * The runtime gives each thread that it samples a timer on that thread's user time. Timers are not
 * inherited, end with an exec, and are deleted when it steps aside.
 */
static void find_runtime(struct process *process) {
    const uint64_t age_ns = observer.now - pf_min(observer.now, process->facts.started_ns);
    if (observer.spec.switches[PF_NOPRELOAD] ||
        observer.now - process->timers_read_ns <= pf_min(age_ns / 8, PF_SECOND / 4))
        return;
    process->timers_read_ns = observer.now;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        thread->has_runtime = false;
    const char *text = proc_read(NULL, process->folder, 0, "timers");
    while (text && (text = strstr(text, "\nsignal: 23/")) && (text = strstr(text, "/tid."))) {
        uint64_t tid = 0;
        const char *rest = pf_digits(text + strlen("/tid."), 10, &tid);
        struct thread *thread = find_thread(process, (int)tid);
        if (rest && thread && pf_after(rest, "\nClockID: -3\n"))
            thread->has_runtime = true;
    }
}

static void read_cpus(struct thread *thread) {
    const uint64_t age_ns = observer.now - thread->found_ns;
    if (observer.now - thread->cpus_read_ns <= age_ns / 2)
        return;
    thread->cpus_read_ns = observer.now;
    if (pf_syscall(sched_getaffinity, thread->tid, sizeof thread->cpus, &thread->cpus) > 0)
        CPU_OR(&observer.cpus, &observer.cpus, &thread->cpus);
}

/* stat costs three times what schedstat does, so among many threads it is read as each ages. */
static bool is_stat_due(const struct thread *thread, uint64_t cpu_ns) {
    return thread->process->thread_count <= FEW_THREADS ||
           cpu_ns - thread->split_cpu_ns >= pf_max(4 * TICK_NS, cpu_ns / 8);
}

static void take_stat(struct thread *thread, const struct proc_stat *stat) {
    thread->user_ns = user_part(thread->cpu_ns, stat);
    thread->split_cpu_ns = thread->cpu_ns;
    thread->faults = stat->faults;
    memcpy(thread->name, stat->name, sizeof thread->name);
}

/* Returns false if it has ended. */
static bool read_thread(struct thread *thread) {
    const struct process *process = thread->process;
    const char *text = proc_read(&thread->schedstat, process->folder, thread->tid, "schedstat");
    uint64_t totals[3] = {0}; /* on a CPU, waiting for one, and how often it got one */
    const bool has_totals = text && proc_numbers(text, totals, 3) == 3;
    const uint64_t before_ns = thread->cpu_ns;
    struct proc_stat stat = process->stat;
    /* A lone thread that has had no other before it has its process's figures. */
    const bool is_alone = has_totals && process->checked_ns == observer.now && stat.threads == 1 &&
                          stat.user_ns + stat.system_ns <= totals[0];
    thread->is_active = !has_totals || totals[0] != before_ns || !thread->read_ns;
    thread->cpu_ns = pf_max(before_ns, totals[0]);
    if (is_alone) {
        take_stat(thread, &stat);
    } else if (!has_totals || (thread->is_active && is_stat_due(thread, totals[0]))) {
        text = proc_read(&thread->stat, process->folder, thread->tid, "stat");
        if (!text || !proc_parse_stat(text, &stat))
            return false;
        thread->cpu_ns = pf_max(thread->cpu_ns, stat.user_ns + stat.system_ns);
        take_stat(thread, &stat);
    } else {
        thread->user_ns += user_part(thread->cpu_ns - before_ns, &stat);
    }
    if (thread->is_active)
        read_cpus(thread);
    thread->waiting_ns = pf_max(thread->waiting_ns, totals[1]);
    thread->slices = totals[2];
    thread->read_ns = observer.now;
    return true;
}

/* Once half of the records are used, only a thread that has run for a while gets one. */
static bool is_worth_record(const struct thread *thread) {
    return thread->process->number &&
           (2 * pf_spool_count(PF_SECTION_THREADS) < pf_spool_capacity(PF_SECTION_THREADS) ||
            thread->cpu_ns > PF_SECOND);
}

static void remove_thread(struct thread **link) {
    struct thread *thread = *link;
    events_end(thread);
    if (thread->record)
        store(thread);
    proc_release(&thread->schedstat);
    proc_release(&thread->stat);
    proc_release(&thread->syscall);
    if (thread->process->last_running == thread)
        thread->process->last_running = NULL;
    thread->process->thread_count--;
    count--;
    *link = thread->next;
    free(thread->script);
    free(thread);
}

void threads_read(struct process *process, bool only_new) {
    for (struct thread **link = &process->threads; *link;) {
        struct thread *thread = *link;
        const bool is_new = observer.now - thread->found_ns < NEW_NS && !thread->events;
        if (only_new && (!is_new || thread->has_runtime)) {
            link = &thread->next;
            continue;
        }
        if (!read_thread(thread)) {
            remove_thread(link);
            continue;
        }
        if (thread->is_active)
            find_runtime(process);
        if (is_worth_record(thread))
            thread_record(thread);
        if (thread->record)
            store(thread);
        events_adjust(thread);
        link = &thread->next;
    }
}

void threads_start_image(struct process *process) {
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        thread->record = NULL;
        thread->sleep = NULL;
        free(thread->script);
        thread->script = NULL;
        thread->has_runtime = false;
        thread->cpu_before_ns = thread->cpu_ns;
        thread->user_before_ns = thread->user_ns;
        thread->waiting_before_ns = thread->waiting_ns;
    }
}

void threads_remove(struct process *process) {
    while (process->threads)
        remove_thread(&process->threads);
}
