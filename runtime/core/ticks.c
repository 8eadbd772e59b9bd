#include "core/ticks.h"

#include "core/libc.h"
#include "core/lifecycle.h"
#include "core/objects.h"
#include "spool/spool.h"

#include <elf.h>
#include <string.h>

bool pf_ticks_are_counted;
double pf_tick_ns = 1;

static int clock_by_syscall(clockid_t clock, struct timespec *now) {
    *now = (struct timespec){0};
    const int saved = errno;
    const int result = (int)pf_syscall(clock_gettime, clock, now);
    errno = saved;
    return result;
}

int (*pf_kernel_clock)(clockid_t, struct timespec *) = clock_by_syscall;
static int (*vdso_clock)(clockid_t, struct timespec *);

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

void pf_ticks_find_kernel_clock(void) {
    struct pf_object vdso;
    if (!pf_object_at(pf_auxv(AT_SYSINFO_EHDR), &vdso))
        return;
    vdso_clock = pf_object_symbol(&vdso, "__vdso_clock_gettime")
                     ?: pf_object_symbol(&vdso, "__kernel_clock_gettime");
    if (vdso_clock)
        PF_STORE(pf_kernel_clock, vdso_clock);
}

void pf_ticks_stop(void) {
    PF_STORE(pf_kernel_clock, clock_by_syscall);
    PF_STORE(pf_ticks_are_counted, false);
}

uint64_t pf_coarse_now(void) {
    struct timespec now = {0};
    if (vdso_clock)
        vdso_clock(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * PF_SECOND + (uint64_t)now.tv_nsec;
}

void pf_ticks_choose(void) {
    static bool chosen;
    if (PF_LOAD(chosen))
        return;
    char source[64];
    pf_read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                 sizeof source);
    if (!pf_recording.waits && (strstr(source, "tsc") || strstr(source, "kvm-clock") ||
                                strstr(source, "arch_sys_counter"))) {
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
