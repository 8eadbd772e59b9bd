#include "memory_sampler/rings.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A ring is locked memory, of which a user has 516 KiB for each CPU by default. */
enum { BYTES_FOR_EACH_CPU = 512 << 10, LEAST_WAKEUPS = 4 };
enum { RECORD_BYTES = sizeof(struct perf_event_header) + sizeof(struct pf_ring_sample) };

struct target {
    pid_t tid;
    int cpu;
};

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int open_event(struct perf_event_attr *attr, struct target target, int group) {
    /* The kernel maps an event that new threads inherit only if it is for one CPU. */
    attr->inherit = target.cpu >= 0;
    attr->disabled = group < 0;
    return (int)syscall(SYS_perf_event_open, attr, target.tid, target.cpu, group,
                        PERF_FLAG_FD_CLOEXEC);
}

static void close_ring(const struct pf_ring *ring, bool is_forked) {
    if (ring->page && !is_forked)
        munmap(ring->page, page_bytes() + ring->bytes);
    if (ring->event >= 0)
        close(ring->event);
    if (ring->leader >= 0)
        close(ring->leader);
}

static int open_ring(struct pf_ring *ring, struct perf_event_attr event,
                     struct perf_event_attr leader, struct target target, size_t bytes) {
    event.sample_type |= PERF_SAMPLE_TID;
    event.watermark = 1;
    event.wakeup_watermark = (uint32_t)(bytes / LEAST_WAKEUPS);
    *ring = (struct pf_ring){.event = -1, .leader = -1, .bytes = bytes};
    if (leader.size)
        ring->leader = open_event(&leader, target, -1);
    if (!leader.size || ring->leader >= 0)
        ring->event = open_event(&event, target, ring->leader);
    void *mapping = ring->event < 0 ? MAP_FAILED
                                    : mmap(NULL, page_bytes() + bytes, PROT_READ | PROT_WRITE,
                                           MAP_SHARED, ring->event, 0);
    if (mapping != MAP_FAILED) {
        ring->page = mapping;
        return 0;
    }
    /* For want of locked memory, mmap says EPERM. */
    const int error = ring->event < 0 ? errno : ENOMEM;
    close_ring(ring, false);
    return error;
}

static int add_ring(struct pf_rings *rings, struct perf_event_attr event,
                    struct perf_event_attr leader, struct target target, size_t bytes) {
    struct pf_ring *grown = realloc(rings->all, (rings->count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    rings->all = grown;
    const int error = open_ring(&grown[rings->count], event, leader, target, bytes);
    rings->count += !error;
    /* A thread may have ended, and a CPU be offline or of a hybrid's other kind. */
    const bool is_absent = target.cpu < 0 ? error == ESRCH : error == ENODEV || error == ENOENT;
    return is_absent ? 0 : error;
}

static int open_all(struct pf_rings *rings, struct perf_event_attr event,
                    struct perf_event_attr leader, pid_t spared, size_t bytes) {
    const pid_t own = (pid_t)syscall(SYS_gettid);
    int error = 0;
    for (int cpu = 0, cpus = (int)sysconf(_SC_NPROCESSORS_CONF); !error && cpu < cpus; cpu++)
        error = add_ring(rings, event, leader, (struct target){own, cpu}, bytes);
    if (error || !rings->count)
        return error ? error : ENODEV;
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return errno;
    for (const struct dirent *entry; !error && (entry = readdir(threads));) {
        const pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid && tid != own && tid != spared)
            error = add_ring(rings, event, leader, (struct target){tid, -1}, bytes);
    }
    closedir(threads);
    return error;
}

int pf_rings_open(struct pf_rings *rings, struct perf_event_attr event,
                  struct perf_event_attr leader, pid_t spared) {
    int error = ENOMEM;
    for (size_t bytes = BYTES_FOR_EACH_CPU; error == ENOMEM && bytes >= page_bytes(); bytes /= 2) {
        error = open_all(rings, event, leader, spared, bytes);
        if (error)
            pf_rings_close(rings, false);
    }
    return error;
}

void pf_rings_enable(const struct pf_rings *rings, bool is_on) {
    for (const struct pf_ring *ring = rings->all; ring < rings->all + rings->count; ring++)
        ioctl(ring->leader >= 0 ? ring->leader : ring->event,
              is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool pf_ring_take(struct pf_ring *ring, struct pf_ring_sample *sample) {
    const uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    ring->was_full |= head - ring->page->data_tail + 2ULL * RECORD_BYTES > ring->bytes;
    const bool is_taken = pf_ring_next(ring->page, (char *)ring->page + page_bytes(), ring->bytes,
                                       sample, sizeof *sample, &ring->lost);
    ring->taken += is_taken;
    return is_taken;
}

uint64_t pf_ring_lost(const struct pf_ring *ring, uint64_t period) {
    /* The kernel tells of a loss only with the next sample, and the last loss has none. */
    uint64_t count = 0;
    if (ring->was_full && read(ring->event, &count, sizeof count) == sizeof count &&
        count / period > ring->taken + ring->lost)
        return count / period - ring->taken;
    return ring->lost;
}

void pf_rings_close(struct pf_rings *rings, bool is_forked) {
    for (size_t i = 0; i < rings->count; i++)
        close_ring(&rings->all[i], is_forked);
    free(rings->all);
    *rings = (struct pf_rings){0};
}
