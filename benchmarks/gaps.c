/*
 * The share of its time that a busy thread loses to samples, 30 frames deep, with the kernel's
 * part. A loop reads the clock and adds up its gaps, by turns with samples and with them held off.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TURNS = 41 };

/* A longer gap is another process's turn, or the host's. */
static const double shortest = 1e-6, longest = 300e-6;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double lost_share(double seconds) {
    double lost = 0;
    double counted = 0;
    for (double last = now(); counted < seconds;) {
        const double gap = now() - last;
        last += gap;
        counted += gap < longest ? gap : 0;
        lost += gap > shortest && gap < longest ? gap : 0;
    }
    return lost / counted;
}

/* Past the runtime's wrappers, which keep its signal open. */
static void allow_samples(int allowed) {
    const uint64_t mask = UINT64_C(1) << (SIGURG - 1);
    prctl(allowed ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE);
    syscall(SYS_rt_sigprocmask, allowed ? SIG_UNBLOCK : SIG_BLOCK, &mask, NULL, sizeof mask);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_added(void) {
    lost_share(0.3); /* until an automatic run has opened its events */
    double added[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        added[turn] = lost_share(0.05);
        allow_samples(0);
        added[turn] -= lost_share(0.05);
        allow_samples(1);
    }
    qsort(added, TURNS, sizeof *added, ascending);
    return added[TURNS / 2];
}

__attribute__((noinline)) static double descend(int depth) {
    volatile double share = depth > 0 ? descend(depth - 1) : median_added();
    return share;
}

int main(void) {
    printf("%f\n", descend(30));
}
