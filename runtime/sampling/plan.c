/* Runs in a signal handler. */
#include "sampling/plan.h"

#include "base/system.h"
#include "spool/step.h"

struct pf_plan pf_plan PF_HOT_DATA;
static bool forbids_overflow;

PF_HOT bool pf_read_group(int fd, struct pf_reading *reading) {
    long length = pf_syscall(read, fd, reading, sizeof *reading);
    return length > (long)offsetof(struct pf_reading, values) &&
           (size_t)length ==
               offsetof(struct pf_reading, values) + reading->count * sizeof(uint64_t);
}

/* A group that passed the kernel's check may still never run: the NMI watchdog holds a counter. */
static bool is_running(int leader) {
    struct pf_reading before;
    struct pf_reading after;
    return pf_read_group(leader, &before) && pf_read_group(leader, &after) &&
           after.running_ns > before.running_ns;
}

static enum pf_lead role_of(struct perf_event_attr attr) {
    bool software = attr.type == PERF_TYPE_SOFTWARE;
    if (software &&
        (attr.config == PERF_COUNT_SW_TASK_CLOCK || attr.config == PERF_COUNT_SW_CPU_CLOCK))
        return PF_LEAD_NOTHING;
    if (!attr.exclude_kernel)
        return PF_LEAD_NOTHING; /* its signal would interrupt the program's blocking calls */
    attr.sample_period = 1000000;
    attr.disabled = 1;
    int fd = pf_perf_open(&attr, -1);
    if (fd < 0)
        return PF_LEAD_NOTHING;
    pf_close(fd);
    bool cycles = attr.type == PERF_TYPE_HARDWARE && (attr.config == PERF_COUNT_HW_CPU_CYCLES ||
                                                      attr.config == PERF_COUNT_HW_REF_CPU_CYCLES);
    return cycles ? PF_LEAD_CYCLES : PF_LEAD_OTHER;
}

/*
 * A group is read in one call, and its members count at the same times, so ratios within it are
 * exact. Software events stay apart, where the hardware's multiplexing cannot stop them.
 */
static int join_group(unsigned newest, const int *fds) {
    const struct perf_event_attr *attr = &pf_plan.attrs[newest];
    for (unsigned column = newest; column-- > (pf_plan.lead == PF_LEAD_OTHER);) {
        bool software = pf_plan.attrs[column].type == PERF_TYPE_SOFTWARE;
        if (pf_plan.leader[column] != column || software != (attr->type == PERF_TYPE_SOFTWARE))
            continue;
        int fd = pf_perf_open(attr, fds[column]);
        if (fd >= 0 && (software || is_running(fds[column]))) {
            pf_plan.leader[newest] = column;
            return fd;
        }
        if (fd >= 0)
            pf_close(fd);
        break;
    }
    return -1;
}

/* The columns before it are open in `fds`. */
static bool try_column(unsigned column, int *fds) {
    struct perf_event_attr *attr = &pf_plan.attrs[column];
    fds[column] = join_group(column, fds);
    if (fds[column] < 0) {
        fds[column] = pf_perf_open(attr, -1);
        pf_plan.leader[column] = fds[column] < 0 ? PF_UNUSED_COLUMN : column;
    }
    /* Earlier groups would hold the counters that a new one is tried on. */
    if (attr->type != PERF_TYPE_SOFTWARE && pf_plan.leader[column] == column)
        for (unsigned other = 0; other < column; other++)
            pf_syscall(ioctl, fds[other], PERF_EVENT_IOC_DISABLE, 0);
    if (fds[column] >= 0 && pf_plan.column_of[0] == (int)column)
        pf_plan.lead = role_of(*attr);
    return fds[column] >= 0;
}

static void close_columns(const int *fds) {
    for (unsigned column = pf_plan.columns; column-- > 0;)
        if (pf_plan.leader[column] != PF_UNUSED_COLUMN)
            pf_close(fds[column]);
}

void pf_plan_make(const struct pf_spec *spec, bool deferred) {
    int fds[PF_MAX_EVENTS] = {0};
    /*
     * A little off the round figure. In step with the kernel's tick, every tick could land in a
     * sample's delivery, and the kernel would book the program's user time as system time.
     */
    pf_plan = (struct pf_plan){.is_deferred = deferred,
                               .interval_ns = 993000 / spec->hz * UINT64_C(1000)};
    for (unsigned i = 0; i < spec->event_count; i++) {
        const unsigned column = pf_plan.columns;
        pf_plan.column_of[i] = (int)column;
        pf_plan.leader[column] = PF_UNUSED_COLUMN;
        if (pf_perf_encode(&spec->events[i], &pf_plan.attrs[column]) &&
            (deferred || try_column(column, fds)))
            pf_plan.columns++;
        else
            pf_plan.column_of[i] = -1;
    }
    close_columns(fds);
}

bool pf_plan_complete(void) {
    static bool begun;
    static bool complete;
    if (pf_plan.is_deferred && PF_TRY_LOCK(begun)) {
        int fds[PF_MAX_EVENTS] = {0};
        for (unsigned column = 0; column < pf_plan.columns; column++)
            if (pf_plan.attrs[column].type == PERF_TYPE_SOFTWARE || !pf_step_leaves_counters())
                try_column(column, fds);
        close_columns(fds);
        PF_STORE(complete, true);
    }
    return !pf_plan.is_deferred || PF_LOAD(complete);
}

bool pf_plan_forbid_overflow(void) {
    return PF_TRY_LOCK(forbids_overflow);
}

bool pf_plan_lead_signals(void) {
    return pf_plan.lead != PF_LEAD_NOTHING &&
           (pf_plan.attrs[0].type == PERF_TYPE_SOFTWARE || !PF_LOAD(forbids_overflow));
}
