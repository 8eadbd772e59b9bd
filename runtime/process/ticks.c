/* Runs in a signal handler. */
#include "process/ticks.h"

#include "spool/spool.h"

#include <string.h>

bool pf_ticks_are_counted;
double pf_tick_ns = 1;

struct instant {
    uint64_t ns, count;
};

static struct instant first;

/* The thread may lose its CPU between the two clocks. */
static struct instant read_both(void) {
    struct instant now = {0};
    for (int tries = 0; tries < 4; tries++) {
        uint64_t before = pf_now();
        now.count = pf_counter();
        uint64_t after = pf_now();
        now.ns = before + (after - before) / 2;
        if (after - before < 500)
            break;
    }
    return now;
}

void pf_ticks_begin(void) {
    first = read_both();
    pf_spool_process()->tick_ns = 1;
}

static void measure_rate(void) {
    struct instant now = read_both();
    if (now.count > first.count)
        pf_spool_process()->tick_ns = pf_tick_ns =
            (double)(now.ns - first.ns) / (double)(now.count - first.count);
}

void pf_ticks_stop(void) {
    pf_clock_leave_vdso();
    PF_STORE(pf_ticks_are_counted, false);
}

static bool chosen;

void pf_ticks_use_nanoseconds(void) {
    PF_STORE(chosen, true);
}

void pf_ticks_choose(void) {
    if (PF_LOAD(chosen))
        return;
    char source[64];
    pf_read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                 sizeof source);
    if (strstr(source, "tsc") || strstr(source, "kvm-clock") ||
        strstr(source, "arch_sys_counter")) {
        pf_spool_process()->anchor_ns = first.ns;
        pf_spool_process()->anchor_ticks = first.count;
        measure_rate();
        PF_STORE(pf_ticks_are_counted, true);
    }
    PF_STORE(chosen, true);
}

void pf_ticks_calibrate(void) {
    if (PF_LOAD(pf_ticks_are_counted))
        measure_rate();
}
