/*
 * Runs as root and as the user. Any file system can hang, and a hook that hangs drains the node. So
 * a hook's own thread touches no file. The plugin is never unloaded, since one may be left behind.
 */
#include "plugin.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

bool within_deadline(void *(*work)(void *), void *data) {
    /* Each process needs one at most, and under `ulimit -v` none could be mapped. */
    static char stack[512 * 1024] __attribute__((aligned(64)));
    static bool is_left_behind;
    pthread_attr_t attributes;
    if (is_left_behind || pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    const int failure = pthread_create(&thread, &attributes, work, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (failure)
        return false;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += DEADLINE_S;
    is_left_behind = pthread_timedjoin_np(thread, NULL, &deadline) != 0;
    return !is_left_behind;
}
