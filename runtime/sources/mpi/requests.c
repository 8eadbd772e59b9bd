#include "sources/mpi/requests.h"

#include "spool/spool.h"

enum { GROWTH_BITS = 3 };

uint64_t pf_request_stamp;
struct pf_request_table pf_requests;

/* A chain has the newest first, and stays so. */
void pf_requests_grow(void) {
    const size_t size = (size_t)1 << (PF_REQUEST_BITS + pf_requests.grown);
    struct pf_request **old = pf_requests.grown ? pf_requests.buckets : pf_requests.first_buckets;
    struct pf_request **larger = pf_allocate((size << GROWTH_BITS) * sizeof(void *));
    if (!larger)
        return;
    pf_requests.buckets = larger;
    pf_requests.grown += GROWTH_BITS;
    for (size_t i = 0; i < size; i++) {
        struct pf_request *reversed = NULL;
        for (struct pf_request *request; (request = old[i]); reversed = request) {
            old[i] = request->next;
            request->next = reversed;
        }
        for (struct pf_request *request; (request = reversed);) {
            reversed = request->next;
            request->next = *pf_request_bucket(request->key);
            *pf_request_bucket(request->key) = request;
        }
    }
    if (old != pf_requests.first_buckets)
        pf_release((void *)old, size * sizeof(void *));
}

void pf_request_lose(struct pf_group *group) {
    PF_ADD(pf_spool_process()->untracked_requests, 1);
    if (group)
        pf_group_release(group);
}

struct pf_request *pf_request_find(pf_word key) {
    pf_mpi_lock(&pf_requests.locked);
    struct pf_request *request = *pf_request_link(key, UINT64_MAX);
    PF_UNLOCK(pf_requests.locked);
    return request && request->is_persistent ? request : NULL;
}
