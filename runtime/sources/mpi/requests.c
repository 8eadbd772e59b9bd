#include "sources/mpi/requests.h"

#include "base/pool.h"
#include "spool/spool.h"

enum { FIRST_BITS = 9, GROWTH_BITS = 3 };

uint64_t pf_request_stamp;

static struct pf_request *first_buckets[1 << FIRST_BITS];
static struct {
    bool locked;
    unsigned grown; /* bits beyond FIRST_BITS */
    size_t count;
    struct pf_request **buckets;
    struct pf_pool pool;
} table;

static struct pf_request **bucket_of(pf_word key) {
    struct pf_request **buckets = table.grown ? table.buckets : first_buckets;
    return &buckets[pf_mix(key) >> (64 - FIRST_BITS - table.grown)];
}

/* A chain has the newest first, and stays so. */
static void grow(void) {
    const size_t size = (size_t)1 << (FIRST_BITS + table.grown);
    struct pf_request **old = table.grown ? table.buckets : first_buckets;
    struct pf_request **larger = pf_allocate((size << GROWTH_BITS) * sizeof(void *));
    if (!larger)
        return;
    table.buckets = larger;
    table.grown += GROWTH_BITS;
    for (size_t i = 0; i < size; i++) {
        struct pf_request *reversed = NULL;
        for (struct pf_request *request; (request = old[i]); reversed = request) {
            old[i] = request->next;
            request->next = reversed;
        }
        for (struct pf_request *request; (request = reversed);) {
            reversed = request->next;
            request->next = *bucket_of(request->key);
            *bucket_of(request->key) = request;
        }
    }
    if (old != first_buckets)
        pf_release((void *)old, size * sizeof(void *));
}

void pf_request_add(const struct pf_request *request) {
    pf_mpi_lock(&table.locked);
    if (PF_UNLIKELY(table.count >> (FIRST_BITS + table.grown)))
        grow();
    struct pf_request *stored = pf_pool_take(&table.pool, sizeof *stored);
    if (stored) {
        struct pf_request **bucket = bucket_of(request->key);
        *stored = *request;
        stored->next = *bucket;
        stored->stamp = pf_request_stamp + 1;
        PF_STORE(pf_request_stamp, stored->stamp);
        *bucket = stored;
        table.count++;
    }
    PF_UNLOCK(table.locked);
    if (stored)
        return;
    PF_ADD(pf_spool_process()->untracked_requests, 1);
    if (request->transfer.group)
        pf_group_release(request->transfer.group);
}

/* Sends that are complete at once may all share a handle. Any of them will do. */
static struct pf_request **link_to(pf_word key, uint64_t stamp) {
    struct pf_request **link = bucket_of(key);
    while (*link && ((*link)->key != key || (*link)->stamp > stamp))
        link = &(*link)->next;
    return link;
}

bool pf_request_take(pf_word key, uint64_t stamp, bool even_persistent, struct pf_request *copy) {
    pf_mpi_lock(&table.locked);
    struct pf_request **link = link_to(key, stamp);
    struct pf_request *request = *link;
    if (request) {
        *copy = *request;
        request->is_active = false;
        if (even_persistent || !request->is_persistent) {
            *link = request->next;
            table.count--;
            pf_pool_return(&table.pool, request);
        }
    }
    PF_UNLOCK(table.locked);
    return request != NULL;
}

struct pf_request *pf_request_find(pf_word key) {
    pf_mpi_lock(&table.locked);
    struct pf_request *request = *link_to(key, UINT64_MAX);
    PF_UNLOCK(table.locked);
    return request && request->is_persistent ? request : NULL;
}
