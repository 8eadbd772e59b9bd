/*
 * Prints what the runtime's signal handler takes, in nanoseconds, under a stack of DEPTH frames.
 *
 * It times the handler as it really runs: called by the kernel for the real event, with the caches
 * that a millisecond of other work has left. For that it slips a timing handler in front of the
 * runtime's, by the raw system call. With "empty" it times the same around a handler that does
 * nothing, which is the cost of the timing itself.
 */
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 3000, WORK_BYTES = 256 * 1024, MOST_FRAMES = 256 };

struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static void (*volatile timed)(int, siginfo_t *, void *);
static uint64_t times[SAMPLES];
static volatile int taken;
static long depth;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void do_nothing(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
}

static void time_handler(int number, siginfo_t *info, void *context) {
    now(); /* the first read of the clock is a cache miss of its own */
    uint64_t before = now();
    timed(number, info, context);
    uint64_t after = now();
    if (taken < SAMPLES)
        times[taken++] = after - before;
}

/* Walks more memory than a level 1 cache holds, as a real program would between samples. */
static void work(void) {
    static volatile char memory[WORK_BYTES];
    while (taken < SAMPLES)
        for (size_t i = 0; i < sizeof memory; i += 64)
            memory[i]++;
}

/* Each level is another function, so each frame has its own rule to look up. */
#define LEVEL(name, next)                                                                          \
    __attribute__((noinline)) static void name(void) {                                             \
        void *frames[MOST_FRAMES];                                                                 \
        if (backtrace(frames, MOST_FRAMES) >= depth)                                               \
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

static int compare(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

int main(int argc, char **argv) {
    struct kernel_action action;
    depth = argc > 1 ? strtol(argv[1], NULL, 10) : 30;
    if (syscall(SYS_rt_sigaction, SIGURG, NULL, &action, sizeof action.mask) != 0 ||
        !action.handler)
        return 1;
    timed = argc > 2 && strcmp(argv[2], "empty") == 0 ? do_nothing : action.handler;
    action.handler = time_handler;
    syscall(SYS_rt_sigaction, SIGURG, &action, NULL, sizeof action.mask);
    outer();

    uint64_t total = 0;
    for (int i = 0; i < SAMPLES; i++)
        total += times[i];
    qsort(times, SAMPLES, sizeof *times, compare);
    printf("%llu %llu\n", (unsigned long long)(total / SAMPLES),
           (unsigned long long)times[SAMPLES / 2]);
    return 0;
}
