/*
 * The share of its time that a busy thread loses to samples, with the kernel's part. A loop reads
 * the clock and adds up its gaps, by turns with samples and with them held off.
 *
 * gaps DEPTH signal: under PerFlow. A third turn has an empty handler on the same event.
 * gaps DEPTH alone: holds nothing off, for samples that it cannot control.
 * gaps DEPTH itimer: under gperftools.
 * gaps DEPTH CONTROL ANSWER: under perf record, with the pipes of its --control.
 */
#include "kernel_action.h"
#include "timing.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>

enum { TURNS = 21 };

/* A longer gap is another process's turn, or the host's. */
static const double shortest = 1e-6, longest = 300e-6, turn_s = 0.05;
static int control, answer;
static volatile long signals;

static double lost_share(double seconds) {
    double lost = 0;
    double counted = 0;
    for (double last = now_s(); counted < seconds;) {
        const double gap = now_s() - last;
        last += gap;
        counted += gap < longest ? gap : 0;
        lost += gap > shortest && gap < longest ? gap : 0;
    }
    return lost / counted;
}

static void allow_itimer(bool allowed) {
    static struct itimerval saved;
    setitimer(ITIMER_PROF, allowed ? &saved : &(struct itimerval){0}, allowed ? NULL : &saved);
}

static void allow_perf(bool allowed) {
    char ack[8];
    if (dprintf(control, allowed ? "enable\n" : "disable\n") < 0 || read(answer, ack, 5) <= 0)
        exit(1);
}

static void count_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    signals++;
}

static double floor_share(void) {
    handler_function *own = swap_handler(count_signal);
    const double share = lost_share(turn_s);
    if (own)
        swap_handler(own);
    return share;
}

static void measure(void (*allow)(bool)) {
    double added[TURNS];
    double floors[TURNS];
    double on_s = 0;
    clockid_t parent = 0;
    clock_getcpuclockid(getppid(), &parent);
    if (!allow) {
        for (int turn = 0; turn < TURNS; turn++)
            added[turn] = lost_share(4 * turn_s);
        printf("share %g\n", median(added, TURNS));
        return;
    }
    allow(false);
    const double parent_s = seconds_of(parent);
    for (int turn = 0; turn < TURNS; turn++) {
        const double quiet = lost_share(turn_s);
        allow(true);
        on_s -= seconds_of(CLOCK_THREAD_CPUTIME_ID);
        added[turn] = lost_share(turn_s) - quiet;
        on_s += seconds_of(CLOCK_THREAD_CPUTIME_ID);
        floors[turn] = allow == allow_signal ? floor_share() - quiet : 0;
        allow(false);
    }
    printf("share %g floor %g signals %g on_s %g parent_s %g\n", median(added, TURNS),
           median(floors, TURNS), (double)signals / (TURNS * turn_s), on_s,
           seconds_of(parent) - parent_s);
}

__attribute__((noinline)) static void descend(long depth, void (*allow)(bool)) {
    if (depth > 0)
        descend(depth - 1, allow);
    else
        measure(allow);
    __asm__ volatile("" ::: "memory");
}

int main(int argc, char **argv) {
    if (argc == 4) {
        control = open(argv[2], O_WRONLY);
        answer = open(argv[3], O_RDONLY);
        descend(strtol(argv[1], NULL, 10), allow_perf);
    } else if (argc == 3 && strcmp(argv[2], "alone") == 0) {
        descend(strtol(argv[1], NULL, 10), NULL);
    } else if (argc == 3) {
        descend(strtol(argv[1], NULL, 10), strcmp(argv[2], "itimer") ? allow_signal : allow_itimer);
    }
    return argc < 3;
}
