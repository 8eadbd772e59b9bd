/*
 * Where ranks sleep. While any thread of a rank runs, the rank's time is that thread's. Otherwise
 * it goes to the one thread that the others seem to be waiting for, and only that one is unwound.
 */
#include "observer.h"
#include "spool/walls.h"
#include "stacks.h"

#include <string.h>

enum {
    /* A thread with under this part of the busiest one's CPU time, or this time, is a helper. */
    HELPER_FRACTION = 20,
    HELPER_NS = 10 * 1000 * 1000,
    LONGEST_CHAIN = 8,
};

/* For a thread whose memory may not be read. Its `call` stays empty. */
static enum state state_from_stat(struct thread *thread) {
    const char *text = proc_read(&thread->stat, thread->process->folder, thread->tid, "stat");
    struct proc_stat stat;
    if (!text || !proc_parse_stat(text, &stat) || !strchr("RSD", stat.state))
        return UNKNOWN;
    thread->call = (struct proc_syscall){0};
    return stat.state == 'R' ? RUNNING : ASLEEP;
}

enum state sleeps_state(struct thread *thread) {
    struct process *process = thread->process;
    if (process->facts.gaps & PF_GAP_NO_READS)
        return state_from_stat(thread);
    const char *text = proc_read(&thread->syscall, process->folder, thread->tid, "syscall");
    if (!text && (errno == EPERM || errno == EACCES) && process_check(process) &&
        process->stat.state != 'Z') {
        process_note_gap(process, PF_GAP_NO_READS);
        return state_from_stat(thread);
    }
    if (text && *text == 'r')
        return RUNNING;
    return text && proc_parse_syscall(text, &thread->call) && thread->call.pc ? ASLEEP : UNKNOWN;
}

static uint64_t read_slices(struct thread *thread) {
    const char *text =
        proc_read(&thread->schedstat, thread->process->folder, thread->tid, "schedstat");
    uint64_t totals[3];
    return text && proc_numbers(text, totals, 3) == 3 ? totals[2] : 0;
}

/* Whether it has not run since its sleep was recorded. */
static bool sleeps_on(struct thread *thread) {
    return thread->sleep && thread->sleep_slices && read_slices(thread) == thread->sleep_slices;
}

static void classify(struct thread *thread) {
    if (sleeps_on(thread) && thread->sleep->kind != PF_WALL_CONTENDED)
        return;
    thread->sleep = NULL;
    thread->wait = thread->call.pc ? wait_of(thread) : wait_by_channel(thread);
}

static bool is_in_lock(const struct thread *thread) {
    return thread->call.pc ? thread->call.number == SYS_futex
                           : wait_by_channel(thread) == PF_WALL_LOCK;
}

/* From a thread in a join, on to the thread that it waits for. NULL if that runs. */
static struct thread *follow_joins(struct thread *thread) {
    for (int step = 0; step < LONGEST_CHAIN; step++) {
        const int tid = wait_joined_thread(thread);
        struct thread *joined = tid ? thread->process->threads : NULL;
        while (joined && joined->tid != tid)
            joined = joined->next;
        const enum state state = joined && joined != thread ? sleeps_state(joined) : UNKNOWN;
        if (state != ASLEEP)
            return state == RUNNING ? NULL : thread;
        thread = joined;
    }
    return thread;
}

/*
 * The main thread, or the busiest one if that is in no lock: idle workers wait in locks. Helpers
 * are only asked whether they run. Returns NULL if a thread runs, or none can be read.
 */
static struct thread *choose_thread(struct process *process) {
    uint64_t most_ns = 0;
    for (const struct thread *thread = process->threads; thread; thread = thread->next)
        most_ns = pf_max(most_ns, thread->cpu_ns);
    struct thread *chosen = NULL;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        const bool is_helper =
            chosen && thread->cpu_ns < pf_max(most_ns / HELPER_FRACTION, HELPER_NS);
        const enum state state =
            is_helper && !thread->is_active && thread->read_ns ? UNKNOWN : sleeps_state(thread);
        if (state == RUNNING) {
            process->last_running = thread;
            process->rank->is_running = true;
            return NULL;
        }
        if (state == ASLEEP &&
            (!chosen || (!is_helper && !is_in_lock(thread) &&
                         (thread->cpu_ns > chosen->cpu_ns || is_in_lock(chosen)))))
            chosen = thread;
    }
    process->last_running = NULL;
    return chosen ? follow_joins(chosen) : NULL;
}

/* A wait for a child, a signal or a pipe is mostly a wait for another process of the rank. */
static unsigned score_of(const struct thread *thread) {
    switch (thread->wait) {
    case PF_WALL_CHILD:
    case PF_WALL_SIGNAL:
        return 1;
    case PF_WALL_PIPE:
        return 2;
    case PF_WALL_POLL:
        return 3;
    default:
        return 4;
    }
}

static uint64_t cpu_of(const struct process *process) {
    return process->facts.user_ns + process->facts.system_ns;
}

static void offer(struct rank *rank, struct thread *thread) {
    classify(thread);
    const unsigned score = score_of(thread);
    if (score > rank->sleeper_score ||
        (score == rank->sleeper_score &&
         cpu_of(thread->process) >= cpu_of(rank->sleeper->process))) {
        rank->sleeper = thread;
        rank->sleeper_score = score;
    }
}

/* A stack that was read while its thread woke is dropped. */
static struct pf_wall *unwind_sleeper(struct thread *thread, enum pf_wall_kind kind) {
    struct process *process = thread->process;
    const struct proc_syscall call = thread->call;
    const uint64_t slices = read_slices(thread);
    if (!process_check(process) || sleeps_state(thread) != ASLEEP || thread->call.pc != call.pc ||
        thread->call.sp != call.sp)
        return NULL;
    struct stack stack = {.status = PF_STACK_INCOMPLETE};
    const bool has_stack = call.pc && !(process->facts.gaps & (PF_GAP_EXCLUDED | PF_GAP_32_BIT));
    if (has_stack)
        stack_unwind_sleeper(thread);
    /* One that sleeps only briefly has woken, but it is back in the same call from the same depth.
     */
    const bool has_woken = read_slices(thread) != slices;
    if (has_woken && (sleeps_state(thread) != ASLEEP || thread->call.sp != call.sp))
        return NULL;
    if (has_stack)
        stack = stack_store();
    thread->sleep_slices = has_woken ? 0 : slices;
    if (!thread_record(thread))
        return NULL;
    return pf_wall_total((struct pf_wall){.leaf = stack.leaf,
                                          .caller = stack.caller,
                                          .status = (uint16_t)stack.status,
                                          .thread = thread->number,
                                          .kind = (uint16_t)kind});
}

struct pf_wall *sleeps_total(struct thread *thread, enum pf_wall_kind kind) {
    if (!sleeps_on(thread) || thread->sleep->kind != kind)
        thread->sleep = unwind_sleeper(thread, kind);
    return thread->sleep;
}

static void record(struct thread *thread, uint64_t interval_ns) {
    if (!thread->sleep) {
        thread->sleep = unwind_sleeper(thread, thread->wait);
        if (!thread->sleep)
            return;
        thread->sleep->since_ns = observer.now;
    }
    thread->sleep->wall_ns += interval_ns;
    thread->sleep->until_ns = observer.now;
}

void sleeps_look(uint64_t interval_ns) {
    for (struct process *process = processes; process; process = process->next) {
        if (process->rank) {
            process->rank->is_running = false;
            process->rank->sleeper = NULL;
            process->rank->sleeper_score = 0;
        }
    }
    /* Most looks end here, at one read for each rank. */
    for (struct process *process = processes; process; process = process->next)
        if (process->rank && !process->rank->is_running && process->last_running)
            process->rank->is_running = sleeps_state(process->last_running) == RUNNING;
    for (struct process *process = processes; process; process = process->next) {
        struct rank *rank = process->rank;
        struct thread *thread =
            rank && !rank->is_running && !process->is_gone ? choose_thread(process) : NULL;
        if (thread)
            offer(rank, thread);
    }
    for (struct process *process = processes; process; process = process->next) {
        const struct rank *rank = process->rank;
        if (rank && !rank->is_running && rank->sleeper && rank->sleeper->process == process)
            record(rank->sleeper, interval_ns);
    }
}
