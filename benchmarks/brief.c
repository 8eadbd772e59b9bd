/*
 * brief spawn COUNT PAUSE_MS RUNTIME: starts itself COUNT times plain and COUNT times preloaded, in
 *     turn, pausing before each. Prints each pair's nanoseconds from spawn to exit.
 * brief threads [event]: prints the median microseconds of starting and joining a thread. It is
 *     empty. With `event` it opens and closes a sampling event, and the joining thread has one too.
 * brief hold: keeps a perf event open until its input closes.
 * brief memory SECONDS DEPTH: works through random call paths that deep, and prints its peak
 * resident KiB.
 */
#include "timing.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double time_one_start(char *program, long pause_ms) {
    nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
    pid_t child;
    int status = 1;
    double before = now_s();
    if (posix_spawn(&child, program, NULL, NULL, (char *[]){program, NULL}, environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0)
        exit(1);
    return (now_s() - before) * 1e9;
}

static void spawn(char **argv) {
    long pause_ms = strtol(argv[3], NULL, 10);
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        unsetenv("LD_PRELOAD");
        double plain = time_one_start(argv[0], pause_ms);
        setenv("LD_PRELOAD", argv[4], 1);
        printf("%.0f %.0f\n", plain, time_one_start(argv[0], pause_ms));
    }
}

static void *do_nothing(void *argument) {
    return argument;
}

enum { PERIOD_NS = 1000 * 1000 };

static int open_clock(uint64_t period_ns) {
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_TASK_CLOCK,
                                   .sample_period = period_ns,
                                   .exclude_kernel = 1};
    return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

static void *open_and_close(void *argument) {
    const int fd = open_clock(PERIOD_NS);
    if (fd >= 0)
        close(fd);
    return argument;
}

/* On one CPU, since waking another costs more than all the rest, and varies more. */
static void start_threads(void *(*routine)(void *)) {
    enum { THREADS = 1001 };
    static double times[THREADS];
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    if (routine == open_and_close)
        open_clock(PERIOD_NS);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        const double before = now_s();
        if (pthread_create(&thread, NULL, routine, NULL) || pthread_join(thread, NULL))
            exit(1);
        times[i] = (now_s() - before) * 1e6;
    }
    printf("%f\n", median(times, THREADS));
}

static void hold(void) {
    puts(open_clock(0) < 0 ? "denied" : "holding");
    fflush(stdout);
    getchar();
}

__attribute__((noinline)) static uint64_t wander(uint64_t path, int depth) {
    if (depth == 0) {
        for (int i = 0; i < 2000; i++)
            __asm__ volatile("" : "+r"(path));
        return path;
    }
    if (path >> 63)
        return wander(path << 1, depth - 1) ^ path;
    uint64_t result = wander(path << 2, depth - 1);
    __asm__ volatile("" : "+r"(result));
    return result;
}

static void memory(double duration, int depth) {
    for (uint64_t state = 1; seconds_of(CLOCK_THREAD_CPUTIME_ID) < duration;)
        for (int i = 0; i < 1000; i++)
            state = state * 6364136223846793005U + (wander(state, depth) | 1);
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        exit(1);
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%ld\n", strtol(line + 6, NULL, 10));
    fclose(status);
}

int main(int argc, char **argv) {
    if (argc == 5 && strcmp(argv[1], "spawn") == 0)
        spawn(argv);
    else if (argc >= 2 && strcmp(argv[1], "threads") == 0)
        start_threads(argc > 2 ? open_and_close : do_nothing);
    else if (argc == 2 && strcmp(argv[1], "hold") == 0)
        hold();
    else if (argc == 4 && strcmp(argv[1], "memory") == 0)
        memory(strtod(argv[2], NULL), (int)strtol(argv[3], NULL, 10));
    return 0;
}
