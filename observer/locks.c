/*
 * Threads that wait for a lock while others of their rank run. Such a wait is no part of the
 * rank's time, so sleeps.c does not see it. Each look asks a few threads, chosen at random.
 */
#include "observer.h"

#include <linux/futex.h>

enum { READS_PER_LOOK = 2 };

/*
 * Idle threads wait in futexes too, and are not worth unwinding. A mutex of glibc's is waited for
 * while it holds 2, a read-write lock at 2 or 3, and libgomp's at -1. Names settle the rest later.
 */
static bool may_wait_for_lock(const struct proc_syscall *call) {
    if (call->number != SYS_futex)
        return call->number == SYS_flock || call->number == SYS_fcntl;
    const int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    const int value = (int)call->arguments[2];
    return operation == FUTEX_LOCK_PI || (operation == FUTEX_WAIT && (value == 2 || value == -1)) ||
           (operation == FUTEX_WAIT_BITSET && (value == 2 || value == 3));
}

static bool has_company(const struct process *process) {
    return process->rank && process->rank->is_running && !process->is_gone &&
           !(process->facts.gaps & PF_GAP_NO_READS) &&
           (process->thread_count > 1 || process->rank->members > 1);
}

void locks_look(uint64_t interval_ns) {
    unsigned threads = 0;
    for (const struct process *process = processes; process; process = process->next)
        threads += has_company(process) ? process->thread_count : 0;
    const unsigned stride = (threads + READS_PER_LOOK - 1) / READS_PER_LOOK;
    unsigned turn = (unsigned)(pf_mix(observer.now) >> 40);
    for (struct process *process = processes; process && stride; process = process->next) {
        struct thread *thread = has_company(process) ? process->threads : NULL;
        for (; thread; thread = thread->next) {
            if (turn++ % stride != 0 || sleeps_state(thread) != ASLEEP || !thread->call.pc ||
                !may_wait_for_lock(&thread->call))
                continue;
            struct pf_wall *total = sleeps_total(thread, PF_WALL_CONTENDED);
            if (total)
                total->wall_ns += stride * interval_ns;
        }
    }
}
