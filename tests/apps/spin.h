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

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Repeats the next statement for that much of this thread's CPU time. */
#define FOR_SECONDS(seconds) for (double until = cpu_seconds() + (seconds); cpu_seconds() < until;)
#define BURN(seconds) FOR_SECONDS(seconds) SPIN(200000)
