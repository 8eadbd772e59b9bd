/* Runs in a signal handler. */
#include "sampling/descriptor.h"

#include "core/signals.h"
#include "core/system.h"
#include "core/usage.h"

#include <sys/resource.h>

enum {
    /* Below it, a number is one that the program could give to select. */
    SELECT_LIMIT = 1024,
    /* Under a limit this low, a program may need every number. */
    TIGHT_LIMIT = 4096,
};

static unsigned open_count;
static bool raising;

static int duplicate(int fd, uint64_t lowest) {
    return (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest);
}

/* A descriptor stays valid when the limit drops below its number again. */
static int duplicate_above_limit(int fd) {
    struct rlimit limit;
    while (!PF_TRY_LOCK(raising))
        syscall(SYS_sched_yield);
    int moved = -1;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0) {
        moved = duplicate(fd, limit.rlim_cur);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    PF_UNLOCK(raising);
    return moved;
}

static int move_aside(int fd) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return -1;
    uint64_t soft = limit.rlim_cur;
    /* Not above a high limit too: the kernel's table grows to the highest number in use. */
    if (soft > TIGHT_LIMIT && !PF_LOAD(raising))
        return PF_LOAD(open_count) < soft / 4 ? duplicate(fd, SELECT_LIMIT) : -1;
    if (limit.rlim_max > soft || PF_LOAD(raising))
        return duplicate_above_limit(fd);
    return soft > 32 ? duplicate(fd, soft - soft / 32) : -1;
}

static bool signal_this_thread(int fd) {
    struct f_owner_ex owner = {F_OWNER_TID, pf_sampled_tid};
    return syscall(SYS_fcntl, fd, F_SETOWN_EX, &owner) == 0 &&
           syscall(SYS_fcntl, fd, F_SETSIG, PF_SAMPLE_SIGNAL) == 0 &&
           syscall(SYS_fcntl, fd, F_SETFL, O_ASYNC) == 0;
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
    if (syscall(SYS_ioctl, fd, PERF_EVENT_IOC_ID, &descriptor->id) != 0 ||
        (attr.sample_period && !attr.sample_type && !signal_this_thread(fd))) {
        pf_close(fd);
        return false;
    }
    PF_ADD(open_count, 1);
    descriptor->fd = fd;
    return true;
}

bool pf_descriptor_is_ours(const struct pf_descriptor *descriptor) {
    uint64_t id = 0;
    return descriptor->fd && syscall(SYS_ioctl, descriptor->fd, PERF_EVENT_IOC_ID, &id) == 0 &&
           id == descriptor->id;
}

void pf_descriptor_enable(const struct pf_descriptor *leader, bool enabled) {
    syscall(SYS_ioctl, leader->fd, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void pf_descriptor_set_period(const struct pf_descriptor *descriptor, uint64_t period) {
    syscall(SYS_ioctl, descriptor->fd, PERF_EVENT_IOC_PERIOD, &period);
}

void pf_descriptor_close(struct pf_descriptor *descriptor) {
    if (!descriptor->fd)
        return;
    if (pf_descriptor_is_ours(descriptor))
        pf_close(descriptor->fd);
    PF_ADD(open_count, -1U);
    descriptor->fd = 0;
}

void pf_descriptors_after_fork(void) {
    raising = false;
}
