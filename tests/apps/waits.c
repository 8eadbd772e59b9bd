/*
 * waits KIND SECONDS: computes for 0.3 s, and then spends that long in `planted`, in one way.
 * A helper thread wakes now and then all along, and must never be blamed.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if __has_attribute(noclone)
#define WHOLE __attribute__((noinline, noclone))
#else
#define WHOLE __attribute__((noinline))
#endif

static double seconds;
static volatile int sink;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t held;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void rest(double for_s) {
    nanosleep(&(struct timespec){(time_t)for_s, (long)((for_s - (double)(long)for_s) * 1e9)}, NULL);
}

WHOLE static void compute(void) {
    for (const double end = now(CLOCK_THREAD_CPUTIME_ID) + 0.3; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 1000000; i++)
            sink = i;
}

WHOLE static void *heartbeat(void *unused) {
    for (;;)
        rest(0.05);
    return unused;
}

WHOLE static void *hold(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&held);
    rest(seconds);
    pthread_mutex_unlock(&mutex);
    return unused;
}

/* It leaves stale frame records where the next function's variables will be. */
WHOLE static void litter(int depth) { // NOLINT(misc-no-recursion)
    if (depth)
        litter(depth - 1);
    sink++;
}

/* Its other end is in a thread that does nothing else. */
static void *write_later(void *end) {
    rest(seconds);
    return write(*(int *)end, "", 1) == 1 ? NULL : end;
}

static void receive(int ends[2], int is_polled) {
    pthread_t writer;
    char byte;
    pthread_create(&writer, NULL, write_later, &ends[1]);
    if (is_polled)
        poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
    sink = (int)read(ends[0], &byte, 1);
}

static void touch_pages(void) {
    const size_t bytes = 16 << 20;
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4096)
        ((volatile char *)pages)[at] = 1;
    munmap(pages, bytes);
}

WHOLE static void *planted(void *name) {
    static char zeros[1 << 20];
    volatile char unset[256];
    const double end = now(CLOCK_MONOTONIC) + seconds;
    const int zero = open("/dev/zero", O_RDONLY);
    int ends[2];
    pthread_t holder;
#define IS(kind) (strcmp(name, kind) == 0)
    if (IS("lock")) {
        pthread_barrier_init(&held, NULL, 2);
        pthread_create(&holder, NULL, hold, NULL);
        pthread_barrier_wait(&held);
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    } else if ((IS("socket") || IS("poll")) && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0) {
        receive(ends, IS("poll"));
    } else if (IS("pipe") && pipe(ends) == 0) {
        receive(ends, 0);
    } else if (IS("sleep") || IS("join")) {
        rest(seconds);
    }
    while (now(CLOCK_MONOTONIC) < end) {
        if (IS("naps"))
            rest(0.0005);
        else if (IS("faults"))
            touch_pages();
        else if (read(zero, zeros, sizeof zeros) != sizeof zeros)
            exit(1);
    }
    unset[0] = 0;
    return unset[0] ? name : NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
    pthread_create(&thread, NULL, heartbeat, NULL);
    compute();
    litter(20);
    if (argc > 1 && strcmp(argv[1], "join") == 0) {
        pthread_create(&thread, NULL, planted, argv[1]);
        pthread_join(thread, NULL);
    } else if (argc > 1) {
        planted(argv[1]);
    }
    puts("done");
    return 0;
}
