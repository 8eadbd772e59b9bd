/* Work whose time depends on its length alone: each step waits for the one before. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Neither inlined, specialized, nor merged with another that has the same body. */
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
/* After a call, so that it does not become a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

#define SPIN(steps)                                                                                \
    for (uint64_t left = (steps), value = 3; left > 0; left--) {                                   \
        value = value * value * value + 1;                                                         \
        __asm__ volatile("" : "+r"(value));                                                        \
    }

static inline double seconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double cpu_seconds(void) {
    return seconds_of(CLOCK_THREAD_CPUTIME_ID);
}

/*
 * Reading the CPU clock is a system call that runs the scheduler, and it blurs the kernel's split
 * into user and system time. CPU time passes no faster than wall time, so few readings are needed.
 */
static inline int has_time_left(double until, double *next_look) {
    double now = seconds_of(CLOCK_MONOTONIC);
    if (now < *next_look)
        return 1;
    double left = until - cpu_seconds();
    *next_look = now + left;
    return left > 0;
}

/* Repeats the next statement for that much of this thread's CPU time. */
#define FOR_SECONDS(seconds)                                                                       \
    for (double until = cpu_seconds() + (seconds), look = 0; has_time_left(until, &look);)
#define BURN(seconds) FOR_SECONDS(seconds) SPIN(200000)
#define FOR_WALL_SECONDS(seconds)                                                                  \
    for (const double end = seconds_of(CLOCK_MONOTONIC) + (seconds);                               \
         seconds_of(CLOCK_MONOTONIC) < end;)
