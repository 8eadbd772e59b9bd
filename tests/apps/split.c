/* split SECONDS [THREADS]: each thread spends 75 % of its time in one function, 25 % in another. */
#include "spin.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { MOST_THREADS = 16 };

static double seconds;

KEEP static void three_quarters(uint64_t steps) {
    SPIN(3 * steps); /* the heavy line */
}

KEEP static void one_quarter(uint64_t steps) {
    SPIN(steps);
}

KEEP static void *work(void *unused) {
    /* Rounds are long against a sample and differ in length, so no rate falls in step with them. */
    uint64_t round = 0;
    FOR_SECONDS(seconds) {
        uint64_t steps = 2000000 + round++ * 370001 % 1000000;
        three_quarters(steps);
        one_quarter(steps);
    }
    return unused;
}

int main(int argc, char **argv) {
#ifdef WITH_MPI
    MPI_Init(&argc, &argv);
#endif
    seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    pthread_t threads[MOST_THREADS];
    for (long i = 1; i < count && i < MOST_THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    work(NULL);
    for (long i = 1; i < count && i < MOST_THREADS; i++)
        pthread_join(threads[i], NULL);
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    puts("done");
    return 0;
}
