/* Runs in a signal handler. */
#include "sampling/descriptor.h"

#include "base/signal_mask.h"
#include "base/system.h"
#include "process/usage.h"
#include "sampling/threads.h"

#include <sched.h>
#include <sys/wait.h>

enum {
    /* Below it, a number is one that the program could give to select. */
    SELECT_LIMIT = 1024,
    /* Under a limit this low, a program may need every number. */
    TIGHT_LIMIT = 4096,
    /* Higher numbers take thousands of threads, and are not hidden from the program. */
    HIDDEN_NUMBERS = 16384,
};

static unsigned open_count;
static uint64_t ids[HIDDEN_NUMBERS]; /* of the events that are open, by descriptor */

static int duplicate(int fd, uint64_t lowest) {
    return (int)pf_syscall(fcntl, fd, F_DUPFD_CLOEXEC, lowest);
}

/*
 * A descriptor stays valid when the limit drops below its number again. With one thread, whose
 * signals are blocked, the program cannot see the limit raised. Another process may set it
 * meanwhile, and that setting is kept.
 */
static int duplicate_under_raised_limit(int fd, struct rlimit limit) {
    const struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    struct rlimit found;
    if (pf_syscall(prlimit64, 0, RLIMIT_NOFILE, &raised, &limit) != 0)
        return -1;
    const int moved = duplicate(fd, limit.rlim_cur);
    if (pf_syscall(prlimit64, 0, RLIMIT_NOFILE, &limit, &found) == 0 &&
        found.rlim_cur != raised.rlim_cur)
        pf_syscall(prlimit64, 0, RLIMIT_NOFILE, &found, NULL);
    return moved;
}

struct move {
    int fd;
    uint64_t lowest;
    struct rlimit raised;
    long moved;
};

/* The child runs on this stack, as after vfork, so it must never return from here. */
__attribute__((noinline)) static long move_in_child(volatile struct move *move) {
    const long flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_FS | CLONE_SIGHAND |
                       CLONE_SYSVSEM | CLONE_UNTRACED;
    const long child = pf_bare_syscall(PF_SYS_clone, flags, 0, 0, 0, 0, 0);
    if (child == 0) {
        pf_bare_syscall(PF_SYS_prlimit64, 0, RLIMIT_NOFILE, (long)&move->raised, 0, 0, 0);
        move->moved =
            pf_bare_syscall(PF_SYS_fcntl, move->fd, F_DUPFD_CLOEXEC, (long)move->lowest, 0, 0, 0);
        pf_bare_syscall(PF_SYS_exit, 0, 0, 0, 0, 0, 0);
    }
    return child;
}

/*
 * Other threads would see a raised limit, and their children would inherit it. So a process does it
 * that shares the descriptors and has limits of its own. It sends no SIGCHLD, and wait skips it.
 */
static int duplicate_in_helper(int fd, struct rlimit limit) {
    volatile struct move move = {fd, limit.rlim_cur, {limit.rlim_max, limit.rlim_max}, -1};
    const long child = pf_has_stepped_aside ? -1 : move_in_child(&move);
    if (child > 0)
        pf_syscall(wait4, child, NULL, __WCLONE, NULL);
    return move.moved < 0 ? -1 : (int)move.moved;
}

static int move_aside(int fd) {
    const struct rlimit limit = pf_limit(RLIMIT_NOFILE);
    /* Not above a high limit too: the kernel's table grows to the highest number in use. */
    if (limit.rlim_cur > TIGHT_LIMIT)
        return PF_LOAD(open_count) < limit.rlim_cur / 4 ? duplicate(fd, SELECT_LIMIT) : -1;
    if (limit.rlim_max <= limit.rlim_cur)
        return -1;
    return pf_threads_are_several() ? duplicate_in_helper(fd, limit)
                                    : duplicate_under_raised_limit(fd, limit);
}

static bool signal_this_thread(int fd) {
    struct f_owner_ex owner = {F_OWNER_TID, pf_sampled_tid};
    return pf_syscall(fcntl, fd, F_SETOWN_EX, &owner) == 0 &&
           pf_syscall(fcntl, fd, F_SETSIG, PF_SAMPLE_SIGNAL) == 0 &&
           pf_syscall(fcntl, fd, F_SETFL, O_ASYNC) == 0;
}

bool pf_descriptor_open(struct pf_descriptor *descriptor, struct perf_event_attr attr,
                        const struct pf_descriptor *leader) {
    attr.disabled = !leader;
    int low = pf_perf_open(&attr, leader ? leader->fd : -1);
    if (low < 0)
        return false;
    int fd = move_aside(low);
    pf_close(low);
    if (fd < 0)
        return false;
    if (pf_syscall(ioctl, fd, PERF_EVENT_IOC_ID, &descriptor->id) != 0 ||
        (attr.sample_period && !attr.sample_type && !signal_this_thread(fd))) {
        pf_close(fd);
        return false;
    }
    PF_ADD(open_count, 1);
    descriptor->fd = fd;
    if (fd < HIDDEN_NUMBERS)
        PF_STORE(ids[fd], descriptor->id);
    return true;
}

bool pf_descriptor_is_ours(const struct pf_descriptor *descriptor) {
    uint64_t id = 0;
    return descriptor->fd && pf_syscall(ioctl, descriptor->fd, PERF_EVENT_IOC_ID, &id) == 0 &&
           id == descriptor->id;
}

bool pf_is_own_descriptor(int fd) {
    const uint64_t id = fd > 0 && fd < HIDDEN_NUMBERS ? PF_LOAD(ids[fd]) : 0;
    if (!id)
        return false;
    /* The program may have closed ours, and opened a file of its own under the same number. */
    const int saved = errno;
    const bool is_ours = pf_descriptor_is_ours(&(struct pf_descriptor){.fd = fd, .id = id});
    errno = saved;
    return is_ours;
}

void pf_descriptor_enable(const struct pf_descriptor *leader, bool enabled) {
    pf_syscall(ioctl, leader->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void pf_descriptor_set_period(const struct pf_descriptor *descriptor, uint64_t period) {
    pf_syscall(ioctl, descriptor->fd, PERF_EVENT_IOC_PERIOD, &period);
}

void pf_descriptor_close(struct pf_descriptor *descriptor) {
    if (!descriptor->fd)
        return;
    uint64_t id = descriptor->id;
    if (descriptor->fd < HIDDEN_NUMBERS)
        PF_SWAP_IF(ids[descriptor->fd], id, 0);
    if (pf_descriptor_is_ours(descriptor))
        pf_close(descriptor->fd);
    PF_ADD(open_count, -1U);
    descriptor->fd = 0;
}
