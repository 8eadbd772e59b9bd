/* Runs in a signal handler. */
#include "sampling/plan.h"

#include "base/system.h"
#include "spool/spool.h"
#include "spool/step.h"

#include <string.h>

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
        if (pf_plan.leader[column] != column ||
            pf_perf_pmu(&pf_plan.attrs[column]) != pf_perf_pmu(attr))
            continue;
        int fd = pf_perf_open(attr, fds[column]);
        if (fd >= 0 && (attr->type == PERF_TYPE_SOFTWARE || is_running(fds[column]))) {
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
    if (fds[column] >= 0 && pf_plan.column_of[0] == (int)column &&
        pf_plan.formulas[0].terms * pf_plan.formulas[0].pmus == 1)
        pf_plan.lead = role_of(*attr);
    return fds[column] >= 0;
}

static void close_columns(const int *fds) {
    for (unsigned column = pf_plan.columns; column-- > 0;)
        if (pf_plan.leader[column] != PF_UNUSED_COLUMN)
            pf_close(fds[column]);
}

/*
 * The kernel stops an event that interrupts more often than its limit, and the counts then fall
 * short. It judges each tick alone, so the rate stays at half of that limit.
 */
static uint64_t unthrottled(uint64_t hz) {
    char text[24];
    uint64_t most = UINT32_MAX;
    if (pf_read_file("/proc/sys/kernel/perf_event_max_sample_rate", text, sizeof text))
        pf_digits(text, 10, &most);
    return pf_min(hz, most / 2) ?: 1;
}

/* Returns false if the machine has none of its counters, or the columns have run out. */
static bool add_event(const struct pf_event *event, struct pf_formula *formula, int *fds) {
    struct perf_event_attr attrs[PF_MAX_COUNTERS];
    const unsigned count = pf_perf_encode(event, formula, attrs);
    bool is_there = false;
    for (unsigned i = 0; i < count && pf_plan.columns + count <= PF_MAX_COUNTERS; i++) {
        const unsigned column = pf_plan.columns + i;
        pf_plan.attrs[column] = attrs[i];
        pf_plan.leader[column] = PF_UNUSED_COLUMN;
        is_there |= pf_plan.is_deferred || try_column(column, fds);
    }
    pf_plan.columns += is_there ? count : 0;
    return is_there;
}

void pf_plan_make(const struct pf_spec *spec, bool deferred) {
    int fds[PF_MAX_COUNTERS] = {0};
    pf_plan.is_deferred = deferred;
    /*
     * A little off the round figure. In step with the kernel's tick, every tick could land in a
     * sample's delivery, and the kernel would book the program's user time as system time.
     */
    pf_plan.interval_ns = 993000 / unthrottled(spec->hz) * UINT64_C(1000);
    for (unsigned i = 0; i < spec->event_count; i++) {
        pf_plan.column_of[i] = (int)pf_plan.columns;
        if (!add_event(&spec->events[i], &pf_plan.formulas[i], fds))
            pf_plan.column_of[i] = -1;
    }
    close_columns(fds);
}

void pf_plan_record(const struct pf_spec *spec) {
    for (unsigned i = 0; i < spec->event_count; i++) {
        const struct pf_formula *formula = &pf_plan.formulas[i];
        struct pf_event_record *record = pf_spool_claim(PF_SECTION_EVENTS);
        if (!record)
            return;
        *record = (struct pf_event_record){
            .name = pf_spool_text(spec->events[i].name, strlen(spec->events[i].name)),
            .column = pf_plan.column_of[i],
            .encoding = pf_spool_text(formula->text, strlen(formula->text)),
            .terms = (uint16_t)formula->terms,
            .pmus = (uint16_t)formula->pmus,
        };
        memcpy(record->weights, formula->weights, sizeof formula->weights);
    }
}

bool pf_plan_complete(void) {
    static bool begun;
    static bool complete;
    if (pf_plan.is_deferred && PF_TRY_LOCK(begun)) {
        int fds[PF_MAX_COUNTERS] = {0};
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
