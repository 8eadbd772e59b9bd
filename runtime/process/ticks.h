/*
 * The clock of timed calls: the CPU's counter, at under half the cost of clock_gettime. With
 * `waits`, and where the kernel does not trust that counter, a tick is a nanosecond of pf_now.
 * Reading it is safe in a signal handler.
 */
#pragma once

#include "base/clock.h"
#include "base/system.h"

extern PF_HIDDEN bool pf_ticks_are_counted;
extern PF_HIDDEN double pf_tick_ns;

PF_INLINE uint64_t pf_counter(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
#endif
}

PF_INLINE uint64_t pf_ticks(void) {
    return PF_LIKELY(pf_ticks_are_counted) ? pf_counter() : pf_now();
}

/* Counters of different CPUs may be a little apart. */
PF_INLINE uint64_t pf_ticks_between(uint64_t earlier, uint64_t later) {
    return PF_LIKELY(later > earlier) ? later - earlier : 0;
}

PF_INLINE uint64_t pf_ticks_in(uint64_t nanoseconds) {
    return (uint64_t)((double)nanoseconds / pf_tick_ns);
}

/* At the runtime's start. The counter's rate is measured from here. */
void pf_ticks_begin(void);

/* Before a thread's first timed call. */
void pf_ticks_choose(void);

/* On stepping aside, since the program may forbid reading the CPU's counter. */
void pf_ticks_stop(void);

/* Measures the rate again, over the longer time. Safe in a signal handler. */
void pf_ticks_calibrate(void);

/* Before pf_ticks_choose: for a source whose ticks must be instants that other processes share. */
void pf_ticks_use_nanoseconds(void);
