/*
 * The pause between two looks. Python's and R's frames are not in a sample, and must be read before
 * the thread has moved on. So the samples of such a thread, and no others, wake the observer.
 */
#include "events.h"
#include "scripts.h"

#include <poll.h>
#include <sys/epoll.h>

enum { BATCH = 16, SLICE_NS = 100 * 1000 };

static int poller = -1;

/* From Linux 6.12, a thread with a shorter slice takes the CPU as it wakes. It gets no more time.
 */
static void ask_for_short_slice(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.runtime = SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void wakeups_add(struct thread *thread) {
    if (poller < 0) {
        poller = epoll_create1(EPOLL_CLOEXEC);
        epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){EPOLLIN, {NULL}});
        ask_for_short_slice();
    }
    /* Closing the event removes it. At the thread's end it is reported once. */
    epoll_ctl(poller, EPOLL_CTL_ADD, thread->events->fds[EVENT_CLOCK],
              &(struct epoll_event){EPOLLIN | EPOLLET, {thread}});
}

/*
 * A script that runs on while it is read calls and returns many times meanwhile. Two in five reads
 * are then torn, and the rest favour shallow stacks. On its own CPU, it waits its turn instead.
 */
void wakeups_join(uint64_t cpu, uint64_t time_ns) {
    static uint64_t joined = UINT64_MAX;
    cpu &= UINT32_MAX;
    if ((cpu == joined && cpu == (uint64_t)sched_getcpu()) || cpu >= CPU_SETSIZE ||
        pf_now() - time_ns > LATEST_SCRIPT_NS)
        return;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    joined = cpu;
    syscall(SYS_sched_setaffinity, 0, sizeof only, &only);
}

/* Returns false when the step has ended. */
static bool drain_when_woken(uint64_t pause_ns) {
    struct epoll_event ready[BATCH];
    const uint64_t before_ns = own_cpu_ns() - budget_occasional_ns;
    const int count = epoll_wait(poller, ready, BATCH, (int)(pause_ns / PF_MILLISECOND));
    observer.now = pf_now();
    pf_spool_check();
    uint64_t samples = 0;
    bool goes_on = true;
    for (int i = 0; i < count; i++) {
        goes_on &= ready[i].data.ptr != NULL;
        samples += ready[i].data.ptr ? ring_drain(ready[i].data.ptr) : 0;
    }
    if (samples) {
        const uint64_t cost_ns = own_cpu_ns() - budget_occasional_ns - before_ns;
        budget_measure(WORK_SAMPLE, cost_ns, samples);
        budget_occasional_ns += cost_ns; /* so that it is no part of a look's cost */
    }
    return goes_on;
}

bool wakeups_pause(uint64_t pause_ns) {
    for (const uint64_t end_ns = pf_now() + pause_ns; poller >= 0;) {
        /* The wait is in whole milliseconds, and a look that comes a little early does no harm. */
        if (!drain_when_woken(pf_max(PF_MILLISECOND, end_ns - pf_min(end_ns, pf_now()))))
            return false;
        if (pf_now() + PF_MILLISECOND >= end_ns) {
            pause_ns = 0;
            break;
        }
    }
    const struct timespec pause = {(time_t)(pause_ns / PF_SECOND), (long)(pause_ns % PF_SECOND)};
    return ppoll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, &pause, NULL) <= 0;
}
