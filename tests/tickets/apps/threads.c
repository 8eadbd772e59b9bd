/* threads TICKET [healthy]: two threads that get in each other's way, or that do not. */
#include "spin.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static int is_healthy;
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t barrier;
static atomic_int is_ready;

static void run_two(void *(*work)(void *)) {
    static int numbers[2] = {0, 1};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, work, &numbers[i]);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

KEEP static void *update_table(void *number) {
    pthread_mutex_t *lock = &locks[is_healthy ? *(int *)number : 0];
    for (int i = 0; i < 100; i++) {
        pthread_mutex_lock(lock);
        BURN(0.008)
        pthread_mutex_unlock(lock);
        usleep(1); /* or it would take the lock back before the other had woken */
    }
    return NULL;
}

KEEP static void *transfer(void *number) {
    const int first = is_healthy ? 0 : *(int *)number;
    BURN(0.5)
    pthread_mutex_lock(&locks[first]);
    if (!is_healthy)
        pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&locks[1 - first]);
    pthread_mutex_unlock(&locks[0]);
    pthread_mutex_unlock(&locks[1]);
    return NULL;
}

KEEP static void *render_tiles(void *number) {
    BURN(is_healthy ? 0.9 : *(int *)number ? 1.6 : 0.2)
    return NULL;
}

KEEP static void await_input(void) {
    while (!atomic_load(&is_ready))
        continue;
}

KEEP static void *consume(void *number) {
    if (*(int *)number == 0 || is_healthy)
        BURN(1.4)
    else
        await_input();
    is_ready = 1;
    return NULL;
}

KEEP static void *solve(void *unused) {
    BURN(0.7)
    return unused;
}

KEEP static void read_mesh(void) {
    BURN(is_healthy ? 0.05 : 1.5)
}

int main(int argc, char **argv) {
    is_healthy = argc > 2;
    pthread_barrier_init(&barrier, NULL, 2);
    if (strcmp(argv[1], "serial") == 0)
        read_mesh();
    run_two(strcmp(argv[1], "lock") == 0       ? update_table
            : strcmp(argv[1], "deadlock") == 0 ? transfer
            : strcmp(argv[1], "uneven") == 0   ? render_tiles
            : strcmp(argv[1], "spin") == 0     ? consume
                                               : solve);
    return 0;
}
