/*
 * Keeps workers within a ratio of each other's activity. One that is ahead sleeps until the
 * slowest wakes it. The slowest never waits, so some worker always runs.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { PF_CHECK_INTERVAL = 100000 };

enum pf_state { PF_RUNNING, PF_HELD, PF_AWAY };

struct pf_balanced {
    uint64_t activity;
    enum pf_state state;
    pthread_cond_t released;
    uint64_t waits, waited_ns;
};

struct pf_balance {
    pthread_mutex_t lock;
    /* 0 holds nobody back. */
    double ratio;
    struct pf_balanced *workers;
    size_t count;
    /* The least activity of those that are not away, or of the last to leave. It never falls. */
    uint64_t slowest;
    /* The largest ratio at any check, less the interval that led up to it. */
    double peak;
    bool is_stopped;
};

bool pf_balance_create(struct pf_balance *balance, size_t count, double ratio);
/* Publishes a worker's activity, and returns once it may go on. */
void pf_balance_check(struct pf_balance *balance, size_t worker, uint64_t activity);
/* Nobody waits for a worker that has left: it idles in step with the slowest. */
void pf_balance_leave(struct pf_balance *balance, size_t worker, uint64_t activity);
/* Returns the activity that it has reached by idling. */
uint64_t pf_balance_join(struct pf_balance *balance, size_t worker);
void pf_balance_stop(struct pf_balance *balance);
void pf_balance_free(struct pf_balance *balance);
