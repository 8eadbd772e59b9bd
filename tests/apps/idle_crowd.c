/* Works for 0.3 s, starts a thousand threads that only nap, and works for 2.2 s among them. */
#include "cases.h"

#include <pthread.h>
#include <unistd.h>

static void *nap(void *unused) {
    while (usleep(200000) == 0) {
    }
    return unused;
}

KEEP static void work(double seconds) {
    BURN(seconds);
}

int main(void) {
    pthread_t thread;
    work(0.3);
    for (int i = 0; i < 1000; i++)
        REQUIRE(pthread_create(&thread, NULL, nap, NULL) == 0);
    usleep(500000);
    work(2.2);
    return 0;
}
