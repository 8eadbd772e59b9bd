/* The CPU time of one check of the load balancer, while two workers make nothing but checks. */
#include <stdio.h>
#include <time.h>

#include "trace/balance.h"

enum { WORKERS = 2, CHECKS = 1000000 };

static struct pf_balance balance;

static void *check(void *worker) {
    for (uint64_t i = 1; i <= CHECKS; i++)
        pf_balance_check(&balance, (size_t)worker, i * PF_CHECK_INTERVAL);
    pf_balance_leave(&balance, (size_t)worker, (uint64_t)CHECKS * PF_CHECK_INTERVAL);
    return NULL;
}

int main(void) {
    pthread_t other;
    if (!pf_balance_create(&balance, WORKERS, 2.5) ||
        pthread_create(&other, NULL, check, (void *)1))
        return 1;
    check(NULL);
    pthread_join(other, NULL);
    printf("%g\n", (double)clock() / CLOCKS_PER_SEC / (WORKERS * CHECKS));
    return 0;
}
