/* Which threads are sampled from outside, how, and how often. */
#include "events.h"

#include "maps.h"
#include "sampling/rate.h"
#include "scripts.h"
#include "spool/step.h"

#include <stdlib.h>
#include <sys/ioctl.h>

enum {
    FIRST_STACK_BYTES = 8 * 1024 - 512,
    LARGEST_STACK_BYTES = 32 * 1024 - 512,
    LARGEST_RING_BYTES = 512 * 1024,
    JUDGED_CPU_NS = 20 * 1000 * 1000,
    IDLE_S = 30,
    /* These need no credit. Its own start may have cost that, in a virtual machine's page faults.
     */
    FREE_ATTACHMENTS = 8,
    /* Page faults for each second on a CPU. */
    MANY_FAULTS = 5000,
};

bool events_see_kernel = true; /* until the kernel refuses */

static bool is_denied;
static uint64_t period_ns; /* of CPU time between a thread's samples */
static unsigned sampled_threads, attachments;

/* Switches for each second on a CPU. The clock costs each of them up to 5 µs in a virtual machine.
 */
static uint64_t many_switches(void) {
    return observer.is_automatic ? 500 : 5000;
}

/* Each sample interrupts its thread. So an automatic run's rate falls to an eighth in its first 16
 * s.
 */
static uint64_t asked_period_ns(void) {
    const uint64_t age_ns = observer.now - observer.started_ns;
    const uint64_t slower = observer.is_automatic ? age_ns / (2 * PF_SECOND) : 1;
    return pf_plan.interval_ns * pf_max(1, pf_min(slower, 8));
}

void events_begin(void) {
    period_ns = asked_period_ns();
    struct rlimit locked = pf_limit(RLIMIT_MEMLOCK);
    locked.rlim_cur = locked.rlim_max;
    pf_syscall(prlimit64, 0, RLIMIT_MEMLOCK, &locked, NULL);
}

/* As the runtime does, it halves the rate for each further part of the spool that is filled. */
static uint64_t slowdown(void) {
    const uint64_t parts = pf_spool_count(PF_SECTION_SAMPLES) * PF_SAMPLE_PARTS /
                           pf_max(1, pf_spool_capacity(PF_SECTION_SAMPLES));
    return pf_min(parts - pf_min(parts, PF_FULL_RATE_PARTS), 16);
}

static unsigned streams_of(const struct events *events) {
    unsigned streams = 1 + (events->fds[EVENT_FAULTS] > 0);
    for (unsigned column = 0; !observer.is_automatic && column < pf_plan.columns; column++)
        streams += events->fds[column] && pf_plan.leader[column] == column;
    return streams;
}

void events_review(void) {
    double demand = 0; /* samples in each period */
    for (const struct process *process = processes; process; process = process->next)
        for (const struct thread *thread = process->threads; thread; thread = thread->next)
            if (thread->events && thread->is_active)
                demand += thread->events->busy * streams_of(thread->events);
    const double cpus = CPU_COUNT(&observer.cpus) * 3.0;
    /* Whatever they cost, each doubling of a step's age brings some fifty samples. */
    const uint64_t apart_ns =
        pf_min(budget_interval(WORK_SAMPLE), (observer.now - observer.started_ns) / 72);
    const uint64_t affordable_ns = (uint64_t)((demand < cpus ? demand : cpus) * (double)apart_ns);
    pf_spool_process()->slowdown = (uint32_t)slowdown();
    period_ns = pf_max(asked_period_ns(), affordable_ns) << slowdown();
}

/*
 * No more samples than its ring can hold between two looks. A thread that was idle may start to
 * work at any moment, so the ring must last if it takes its equal share of the CPUs.
 */
static uint64_t period_for(const struct events *events) {
    const uint64_t samples = pf_max(1, events->ring_bytes / ring_sample_bytes(events));
    const double share =
        (double)pf_min((unsigned)CPU_COUNT(&observer.cpus), sampled_threads) / sampled_threads;
    const double running_ns = (events->busy > share ? events->busy : share) *
                              (double)(observer.look_ns * streams_of(events));
    return pf_max(period_ns, (uint64_t)(2 * running_ns) / samples);
}

static void close_all(struct thread *thread) {
    struct events *events = thread->events;
    if (events->ring)
        ring_drain(thread);
    counters_close(thread);
    ring_unmap(events);
    ring_close_event(events, EVENT_FAULTS);
    ring_close_event(events, EVENT_CLOCK);
}

static void detach(struct thread *thread) {
    close_all(thread);
    free(thread->events);
    thread->events = NULL;
    thread->unsampled_from_ns = thread->cpu_ns;
    sampled_threads--;
}

/* Its totals cannot be read any more, so its last samples stand in for them. */
void events_end(struct thread *thread) {
    struct events *events = thread->events;
    if (!events)
        return;
    ring_drain(thread);
    thread->user_ns += events->unread_user_ns;
    thread->cpu_ns += events->unread_user_ns + events->unread_system_ns;
    thread->read_ns = pf_max(thread->read_ns, events->last_ns);
    detach(thread);
}

static bool open_clock(struct thread *thread) {
    const struct events *events = thread->events;
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = events->period_ns,
        .disabled = events->is_intermittent,
        .exclude_kernel = !events_see_kernel,
        .exclude_hv = 1,
        .mmap = 1,
        .comm = 1,
    };
    return ring_open_event(thread, EVENT_CLOCK, attr, -1);
}

/* The node denies perf events if the observer cannot have one for itself either. */
static void note_refusal(struct process *process) {
    const struct perf_event_attr attr = {.size = sizeof attr,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    const int own = pf_perf_open(&attr, -1);
    is_denied = own < 0;
    if (own >= 0)
        pf_close(own);
    process_note_gap(process, is_denied ? PF_GAP_NO_PERF : PF_GAP_NO_READS);
}

static bool open_all(struct thread *thread) {
    struct events *events = thread->events;
    events->period_ns = period_ns;
    events->tuned_ns = observer.now;
    events->wakes_observer = scripts_need_prompt_reads(thread->process);
    bool is_open = open_clock(thread);
    if (!is_open && events_see_kernel && (errno == EACCES || errno == EPERM)) {
        events_see_kernel = false;
        is_open = open_clock(thread);
    }
    if (!is_open && errno != ESRCH && errno != EMFILE && errno != ENFILE) {
        note_refusal(thread->process);
        return false;
    }
    const size_t size = ring_sample_bytes(events);
    const uint64_t per_look =
        3 * pf_max(observer.look_ns, 20 * pf_plan.interval_ns) / asked_period_ns();
    const uint64_t share = (uint64_t)CPU_COUNT(&observer.cpus) * 2 < sampled_threads ? 0 : per_look;
    const size_t bytes = events->has_grown ? LARGEST_RING_BYTES : (share + 2) * size;
    if (is_open && ring_map(events, pf_min(bytes, LARGEST_RING_BYTES), size + 256)) {
        if (events->wakes_observer)
            wakeups_add(thread);
        return true;
    }
    if (errno != ESRCH)
        process_note_gap(thread->process, PF_GAP_OBSERVER_LIMIT);
    return false;
}

static void attach(struct thread *thread) {
    struct events *events = calloc(1, sizeof *events);
    if (!events)
        return;
    const uint64_t lived_ns = pf_max(thread->cpu_ns, observer.now - thread->found_ns);
    *events = (struct events){
        .stack_bytes = FIRST_STACK_BYTES,
        .is_intermittent = thread->cpu_ns > JUDGED_CPU_NS &&
                           thread->slices * PF_SECOND / thread->cpu_ns > many_switches(),
        .judged_ns = observer.now,
        .cpu_ns = thread->cpu_ns,
        .armed_cpu_ns = thread->cpu_ns,
        .user_ns = thread->user_ns,
        .slices = thread->slices,
        .faults = thread->faults,
        .busy = (double)thread->cpu_ns / (double)lived_ns,
    };
    thread->events = events;
    sampled_threads++;
    attachments += attachments < FREE_ATTACHMENTS;
    maps_need(thread->process); /* which shows whether it is an interpreter */
    /* Reading its totals shows that the thread's id had not passed to another process. */
    if (!open_all(thread) ||
        !proc_read(&thread->schedstat, thread->process->folder, thread->tid, "schedstat")) {
        detach(thread);
        thread->unsampled_from_ns += PF_SECOND;
    }
}

static void reopen(struct thread *thread, bool is_intermittent, uint32_t stack_bytes) {
    struct events *events = thread->events;
    close_all(thread);
    events->is_intermittent = is_intermittent;
    events->stack_bytes = stack_bytes;
    events->is_armed = false;
    events->pending_ns = events->samples = events->deep_samples = 0;
    events->armed_cpu_ns = thread->cpu_ns;
    if (!open_all(thread))
        detach(thread);
}

/* Where the kernel may not be sampled, page faults are the one part of its time that can be placed.
 */
static void watch_faults(struct thread *thread, uint64_t cpu_ns) {
    struct events *events = thread->events;
    const uint64_t user_ns =
        pf_min(cpu_ns, thread->user_ns - pf_min(thread->user_ns, events->user_ns));
    if (events_see_kernel || events->fds[EVENT_FAULTS] || cpu_ns - user_ns < cpu_ns / 10 ||
        (thread->faults - events->faults) * PF_SECOND / cpu_ns < MANY_FAULTS)
        return;
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_PAGE_FAULTS,
        .freq = 1,
        .sample_freq = pf_max(1, PF_SECOND / (2 * period_ns)),
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    ring_open_event(thread, EVENT_FAULTS, attr, -1);
}

static void judge(struct thread *thread) {
    struct events *events = thread->events;
    const uint64_t cpu_ns = thread->cpu_ns - events->cpu_ns;
    if (cpu_ns < JUDGED_CPU_NS)
        return;
    const uint64_t switches = (thread->slices - events->slices) * PF_SECOND / cpu_ns;
    events->busy = (double)cpu_ns / (double)pf_max(cpu_ns, observer.now - events->judged_ns);
    events->burst_ns = cpu_ns / pf_max(1, thread->slices - events->slices);
    watch_faults(thread, cpu_ns);
    events->judged_ns = observer.now;
    events->cpu_ns = thread->cpu_ns;
    events->user_ns = thread->user_ns;
    events->slices = thread->slices;
    events->faults = thread->faults;
    const bool is_intermittent = switches > many_switches() / (events->is_intermittent ? 2 : 1);
    const bool is_deep = events->deep_samples > 2 + events->samples / 100 &&
                         events->stack_bytes < LARGEST_STACK_BYTES;
    const bool has_changed = is_intermittent != events->is_intermittent || is_deep ||
                             events->wakes_observer != scripts_need_prompt_reads(thread->process);
    /* Few threads can be this busy, so a larger ring for each needs no credit. */
    const bool must_grow = !events->has_grown && events->busy > 0.5 &&
                           events->ring_bytes < LARGEST_RING_BYTES &&
                           period_for(events) > 2 * period_ns;
    events->has_grown |= must_grow;
    if (must_grow || (has_changed && budget_has_credit()))
        OCCASIONALLY(reopen(thread, is_intermittent,
                            is_deep ? 2 * events->stack_bytes + 512 : events->stack_bytes));
}

static void set_period(struct events *events, uint64_t ns) {
    events->period_ns = ns;
    pf_syscall(ioctl, events->fds[EVENT_CLOCK], PERF_EVENT_IOC_PERIOD, &ns);
}

/* A change starts the period anew, so the next sample takes the part of it that had passed. */
static void tune(struct thread *thread) {
    struct events *events = thread->events;
    const uint64_t wanted_ns = period_for(events);
    if (events->is_intermittent ||
        (4 * wanted_ns <= 5 * events->period_ns && 3 * wanted_ns >= 2 * events->period_ns))
        return;
    ring_drain(thread);
    const double since_ns = (double)(pf_now() - pf_max(events->last_ns, events->tuned_ns));
    events->pending_ns += pf_min(events->period_ns, (uint64_t)(since_ns * events->busy));
    events->tuned_ns = pf_now();
    set_period(events, wanted_ns);
}

/* A job's own tools mostly set up their counters as they start, so an automatic run waits for that.
 */
static void adjust_counters(struct thread *thread) {
    struct events *events = thread->events;
    const uint64_t age_ns = observer.now - pf_min(observer.now, thread->process->facts.started_ns);
    if (events->has_hardware && !other_tools_are_absent(thread->process))
        counters_close(thread);
    if (events->has_counters && thread->is_active)
        counters_read(thread);
    else if (!events->has_counters &&
             (!observer.is_automatic ||
              (age_ns > PF_SECOND / 2 && thread->process->maps && budget_has_credit())))
        OCCASIONALLY(counters_open(thread));
}

static bool is_worth_sampling(const struct thread *thread) {
    /* Where the runtime is preloaded, it must have had the time to start. */
    const uint64_t least_ms = observer.is_automatic                  ? 4
                              : observer.spec.switches[PF_NOPRELOAD] ? 1
                                                                     : 3;
    return thread->is_active &&
           thread->cpu_ns >= thread->unsampled_from_ns + least_ms * PF_MILLISECOND;
}

void events_adjust(struct thread *thread) {
    struct process *process = thread->process;
    const bool is_wanted = !thread->has_runtime && !process->is_gone &&
                           !(process->facts.gaps & (PF_GAP_EXCLUDED | PF_GAP_32_BIT));
    if (!thread->events && is_wanted && is_worth_sampling(thread)) {
        if (is_denied)
            process_note_gap(process, PF_GAP_NO_PERF);
        else if (attachments < FREE_ATTACHMENTS || budget_has_credit())
            OCCASIONALLY(attach(thread));
    }
    if (!thread->events)
        return;
    thread->events->unread_user_ns = thread->events->unread_system_ns = 0;
    if (process->is_gone)
        return;
    /* The ring of a thread that has gone idle may be needed for another. */
    if (!is_wanted ||
        (!thread->is_active && observer.now - thread->events->judged_ns > IDLE_S * PF_SECOND)) {
        detach(thread);
        return;
    }
    judge(thread);
    if (thread->events)
        adjust_counters(thread);
}

void events_tune(void) {
    for (struct process *process = sampled_threads ? processes : NULL; process;
         process = process->next)
        for (struct thread *thread = process->threads; thread; thread = thread->next)
            if (thread->events && !process->is_gone)
                tune(thread);
}

/*
 * A thread that is switched very often has its clock turned on for a single sample. That comes
 * after a random few of its bursts, so that it does not always land at the start of one.
 */
static void arm(struct thread *thread) {
    struct events *events = thread->events;
    if (events->is_armed ||
        (double)(observer.now - events->armed_ns) * events->busy < (double)period_ns)
        return;
    const char *text =
        proc_read(&thread->schedstat, thread->process->folder, thread->tid, "schedstat");
    uint64_t cpu_ns = 0;
    if (!text || !proc_numbers(text, &cpu_ns, 1) || cpu_ns <= events->armed_cpu_ns)
        return;
    const double user_share = (double)thread->user_ns / (double)pf_max(1, thread->cpu_ns);
    events->pending_ns =
        (uint64_t)((double)(cpu_ns - events->armed_cpu_ns) * (events_see_kernel ? 1 : user_share));
    events->armed_cpu_ns = cpu_ns;
    events->armed_ns = observer.now;
    events->is_armed = true;
    const uint64_t burst_ns = pf_max(pf_min(events->burst_ns, PF_MILLISECOND), 20000);
    set_period(events, burst_ns + (pf_mix(pf_now()) >> 16) % (2 * burst_ns));
    pf_syscall(ioctl, events->fds[EVENT_CLOCK], PERF_EVENT_IOC_REFRESH, 1);
}

uint64_t events_drain(void) {
    uint64_t samples = 0;
    for (struct process *process = sampled_threads ? processes : NULL; process;
         process = process->next) {
        for (struct thread *thread = process->threads; thread; thread = thread->next) {
            if (thread->events)
                samples += ring_drain(thread);
            if (thread->events && thread->events->is_intermittent)
                arm(thread);
        }
    }
    return samples;
}
