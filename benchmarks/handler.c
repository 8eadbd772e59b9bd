/*
 * handler SAMPLES [warm]: prints the mean and median nanoseconds of the runtime's signal handler
 * over an empty one's, under a stack of 30 frames.
 *
 * It times the handler as it really runs: called by the kernel for the real event, with the caches
 * that other work has left. For that it slips a timing handler in front of the runtime's.
 * With `warm` it times a second call instead, which does the same work with everything cached.
 */
#include "kernel_action.h"
#include "timing.h"

#include <execinfo.h>
#include <stdio.h>

enum { MOST_SAMPLES = 30000, WORK_BYTES = 256 * 1024, MOST_FRAMES = 256, DEPTH = 30 };

static void do_nothing(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

static handler_function *volatile empty = do_nothing, *volatile timed;
static double times[MOST_SAMPLES];
static volatile long taken;
static long wanted;
static int is_warm;

static void time_handler(int number, siginfo_t *info, void *context) {
    if (is_warm)
        timed(number, info, context);
    now_s(); /* the first read of the clock is a cache miss of its own */
    const double first = now_s();
    empty(number, info, context);
    const double second = now_s();
    timed(number, info, context);
    const double third = now_s();
    if (taken < wanted)
        times[taken++] = ((third - second) - (second - first)) * 1e9;
}

/* Walks more memory than a level 1 cache holds, as a real program would between samples. */
static void work(void) {
    static volatile char memory[WORK_BYTES];
    while (taken < wanted)
        for (size_t i = 0; i < sizeof memory; i += 64)
            memory[i]++;
}

/* Each level is another function, so each frame has its own rule to look up. */
#define LEVEL(name, next)                                                                          \
    __attribute__((noinline)) static void name(void) {                                             \
        void *frames[MOST_FRAMES];                                                                 \
        if (backtrace(frames, MOST_FRAMES) >= DEPTH)                                               \
            work();                                                                                \
        else                                                                                       \
            next();                                                                                \
        __asm__ volatile("" : : "i"(__COUNTER__));                                                 \
    }
#define FOUR(name, next)                                                                           \
    LEVEL(name##a, next) LEVEL(name##b, name##a) LEVEL(name##c, name##b) LEVEL(name, name##c)
#define SIXTEEN(name, next)                                                                        \
    FOUR(name##e, next) FOUR(name##f, name##e) FOUR(name##g, name##f) FOUR(name, name##g)
SIXTEEN(inner, abort)
SIXTEEN(outer, inner)

int main(int argc, char **argv) {
    wanted = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    is_warm = argc > 2;
    timed = do_nothing;
    timed = swap_handler(time_handler);
    if (!timed || wanted < 1 || wanted > MOST_SAMPLES)
        return 1;
    outer();

    double total = 0;
    for (long i = 0; i < wanted; i++)
        total += times[i];
    printf("%f %f\n", total / (double)wanted, median(times, (size_t)wanted));
    return 0;
}
