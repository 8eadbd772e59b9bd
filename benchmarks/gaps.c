/*
 * The share of its time that a busy thread loses to interruptions, 30 frames deep: the gaps in a
 * loop that reads the clock. It sees the kernel's part in a sample, which no handler can time.
 */
#include <stdio.h>
#include <time.h>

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

__attribute__((noinline)) static double descend(int depth) {
    volatile double share = 0;
    if (depth > 0) {
        share = descend(depth - 1);
    } else {
        lost_share(0.3); /* until an automatic run has opened its events */
        share = lost_share(2);
    }
    return share;
}

int main(void) {
    printf("%f\n", descend(30));
}
