/*
 * `checks RATIO`: the CPU time of one check of the load balancer, with its going to sleep and
 * waking, while two workers make nothing but checks.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "trace/balance.h"

enum { WORKERS = 2, CHECKS = 30000 };

static struct pf_balance balance;

static void *check(void *worker) {
    for (uint64_t i = 1; i <= CHECKS; i++)
        pf_balance_check(&balance, (size_t)worker, i * PF_CHECK_INTERVAL);
    pf_balance_leave(&balance, (size_t)worker, (uint64_t)CHECKS * PF_CHECK_INTERVAL);
    return NULL;
}

int main(int count, char **words) {
    pthread_t other;
    clock_t began = clock();
    if (count != 2 || !pf_balance_create(&balance, WORKERS, strtod(words[1], NULL)) ||
        pthread_create(&other, NULL, check, (void *)1))
        return 1;
    check(NULL);
    pthread_join(other, NULL);
    printf("%g\n", (double)(clock() - began) / CLOCKS_PER_SEC / (WORKERS * CHECKS));
    return 0;
}
