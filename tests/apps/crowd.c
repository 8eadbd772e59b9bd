/* crowd THREADS SECONDS [MIB]: threads that each work for that long, with that much memory held. */
#include "cases.h"

#include <pthread.h>

static void *work(void *seconds) {
    BURN(*(const double *)seconds);
    return NULL;
}

int main(int argc, char **argv) {
    const long count = strtol(argv[1], NULL, 10);
    double seconds = strtod(argv[2], NULL);
    const size_t bytes = argc > 3 ? strtoul(argv[3], NULL, 10) << 20 : 1;
    char *volatile held = malloc(bytes);
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    REQUIRE(held && threads);
    memset(held, 1, bytes);
    for (long i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, &seconds) == 0);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    free(held);
    return 0;
}
