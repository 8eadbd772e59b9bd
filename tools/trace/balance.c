#include "trace/balance.h"

#include <stdlib.h>
#include <time.h>

bool pf_balance_create(struct pf_balance *balance, size_t count, double ratio) {
    *balance = (struct pf_balance){.lock = PTHREAD_MUTEX_INITIALIZER, .ratio = ratio, .peak = 1};
    balance->workers = calloc(count, sizeof *balance->workers);
    if (!balance->workers)
        return false;
    for (; balance->count < count; balance->count++)
        pthread_cond_init(&balance->workers[balance->count].released, NULL);
    return true;
}

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool is_ahead(const struct pf_balance *balance, uint64_t activity) {
    return balance->ratio > 0 && !balance->is_stopped && activity > balance->slowest &&
           (double)activity >= balance->ratio * (double)balance->slowest;
}

static void release(struct pf_balance *balance) {
    for (struct pf_balanced *w = balance->workers; w < balance->workers + balance->count; w++)
        if (w->state == PF_HELD && !is_ahead(balance, w->activity)) {
            w->state = PF_RUNNING;
            pthread_cond_signal(&w->released);
        }
}

static void find_slowest(struct pf_balance *balance) {
    uint64_t least = UINT64_MAX;
    for (struct pf_balanced *w = balance->workers; w < balance->workers + balance->count; w++)
        if (w->state != PF_AWAY && w->activity < least)
            least = w->activity;
    if (least != UINT64_MAX && least != balance->slowest) {
        balance->slowest = least;
        release(balance);
    }
}

static void publish(struct pf_balance *balance, struct pf_balanced *own, uint64_t activity) {
    bool was_slowest = own->activity == balance->slowest;
    own->activity = activity;
    if (was_slowest)
        find_slowest(balance);
    uint64_t base = balance->slowest > PF_CHECK_INTERVAL ? balance->slowest : PF_CHECK_INTERVAL;
    double ratio = ((double)activity - PF_CHECK_INTERVAL) / (double)base;
    if (ratio > balance->peak)
        balance->peak = ratio;
}

void pf_balance_check(struct pf_balance *balance, size_t worker, uint64_t activity) {
    struct pf_balanced *own = &balance->workers[worker];
    pthread_mutex_lock(&balance->lock);
    publish(balance, own, activity);
    if (is_ahead(balance, activity)) {
        uint64_t began_ns = now_ns();
        for (own->state = PF_HELD; own->state == PF_HELD;)
            pthread_cond_wait(&own->released, &balance->lock);
        own->waits++;
        own->waited_ns += now_ns() - began_ns;
    }
    pthread_mutex_unlock(&balance->lock);
}

void pf_balance_leave(struct pf_balance *balance, size_t worker, uint64_t activity) {
    pthread_mutex_lock(&balance->lock);
    publish(balance, &balance->workers[worker], activity);
    balance->workers[worker].state = PF_AWAY;
    find_slowest(balance);
    pthread_mutex_unlock(&balance->lock);
}

uint64_t pf_balance_join(struct pf_balance *balance, size_t worker) {
    struct pf_balanced *own = &balance->workers[worker];
    pthread_mutex_lock(&balance->lock);
    if (own->activity < balance->slowest)
        own->activity = balance->slowest;
    own->state = PF_RUNNING;
    uint64_t activity = own->activity;
    pthread_mutex_unlock(&balance->lock);
    return activity;
}

void pf_balance_stop(struct pf_balance *balance) {
    pthread_mutex_lock(&balance->lock);
    balance->is_stopped = true;
    release(balance);
    pthread_mutex_unlock(&balance->lock);
}

void pf_balance_free(struct pf_balance *balance) {
    for (size_t i = 0; i < balance->count; i++)
        pthread_cond_destroy(&balance->workers[i].released);
    free(balance->workers);
}
