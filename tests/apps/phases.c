/* phases search|threads: two phases of equal CPU time, of which the first uses up a small spool. */
#include <pthread.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline))

static volatile long sink;
static unsigned long state = 88172645463325252UL;

static double thread_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Each level calls from one of two places, so nearly every stack is a new one. */
KEEP static void descend(int depth, int is_random) { // NOLINT(misc-no-recursion)
    state = state * 6364136223846793005UL + 1;
    for (long i = 0; !depth && i < 100000; i++)
        sink = i;
    if (depth && is_random && state >> 63) {
        descend(depth - 1, 1);
        sink = 1;
    } else if (depth) {
        descend(depth - 1, is_random);
        sink = 2;
    }
}

KEEP static void *early(void *seconds) {
    for (const double end = thread_s() + *(double *)seconds; thread_s() < end;)
        descend(40, *(double *)seconds > 0.1);
    return NULL;
}

KEEP static void *late(void *seconds) {
    for (const double end = thread_s() + *(double *)seconds; thread_s() < end;)
        descend(3, 0);
    return seconds;
}

int main(int argc, char **argv) {
    const int has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    double seconds = has_threads ? 0.005 : 1;
    for (int step = 0; has_threads && step < 400; step++) {
        pthread_t thread;
        pthread_create(&thread, NULL, step < 200 ? early : late, &seconds);
        pthread_join(thread, NULL);
    }
    return !has_threads && early(&seconds) == late(&seconds);
}
