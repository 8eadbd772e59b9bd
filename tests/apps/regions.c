/* OpenMP regions of two threads, whose work and waits are known. */
#include "cases.h"

int omp_get_thread_num(void);
int omp_get_num_threads(void);

KEEP static void work(double seconds) {
    BURN(seconds);
}

/* One thread works for 0.8 s, and the other for the argument's share of that. */
KEEP static void shares(char **arguments) {
    const double share = strtod(arguments[0], NULL);
    for (int step = 0; step < 8; step++) {
#pragma omp parallel num_threads(2)
        {
            work(omp_get_thread_num() ? 0.05 * share : 0.05);
#pragma omp barrier
            work(omp_get_thread_num() ? 0.05 * share : 0.05);
        }
    }
}

KEEP static void critical(char **arguments) {
    (void)arguments;
#pragma omp parallel num_threads(2)
    {
#pragma omp critical
        work(0.4);
    }
}

/* The second thread runs its tasks from inside a barrier. */
KEEP static void tasks(char **arguments) {
    (void)arguments;
#pragma omp parallel num_threads(2)
#pragma omp single
    for (int i = 0; i < 50; i++) {
#pragma omp task
        work(0.02);
    }
}

KEEP static void serial(void) {
    BURN(0.6);
}

/* On as many threads as OMP_NUM_THREADS says. */
static void amdahl(char **arguments) {
    (void)arguments;
    serial();
#pragma omp parallel
    work(0.8 / omp_get_num_threads());
}

/* Every construct still gives its result. */
static void constructs(char **arguments) {
    (void)arguments;
    long sum = 0;
#pragma omp parallel for schedule(dynamic, 3) reduction(+ : sum) num_threads(2)
    for (int i = 1; i <= 100; i++)
        sum += i;
#pragma omp parallel sections num_threads(2) reduction(+ : sum)
    {
#pragma omp section
        sum += 1000;
#pragma omp section
        sum += 2000;
    }
    long nested = 0;
    long looped = 0;
    long order = 0;
#pragma omp parallel num_threads(2)
    {
#pragma omp parallel num_threads(1)
#pragma omp atomic
        nested++;
#pragma omp for ordered schedule(static, 1)
        for (int i = 1; i <= 4; i++) {
#pragma omp ordered
            order = 10 * order + i;
        }
#pragma omp single
#pragma omp taskloop grainsize(5) reduction(+ : looped)
        for (int i = 1; i <= 20; i++)
            looped += i;
    }
    printf("%ld %ld %ld %ld\n", sum, nested, order, looped);
}

MAIN(CASE(shares), CASE(critical), CASE(tasks), CASE(amdahl), CASE(constructs))
