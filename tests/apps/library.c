/* A library whose hidden function, named by -DNAME, follows an exported one that never runs. */
#include "spin.h"

#include <pthread.h>

#ifndef NAME
#define NAME hidden_work
#endif

KEEP void innocent_neighbour(void) {
    NO_TAIL_CALL();
}

KEEP static void NAME(double seconds) {
    BURN(seconds);
}

void entry(double seconds) {
    NAME(seconds);
    NO_TAIL_CALL();
}

#ifdef EARLY_THREAD
static void *run_thread(void *unused) {
    NAME(0.2);
    return unused;
}

/* As OpenBLAS does, before a preloaded library's own constructor has run. */
__attribute__((constructor)) static void start_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
    BURN(0.1);
}
#endif
