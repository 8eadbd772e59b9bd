/* What each pending request, and each message that a probe has matched, stands for. */
#pragma once

#include "base/pool.h"
#include "sources/mpi/groups.h"
#include "sources/mpi/tally.h"

/* One side of an operation, from its posting to its completion. */
struct pf_transfer {
    uint32_t call; /* the one that it is counted under */
    enum pf_operation operation;
    int peer, tag;
    uint64_t bytes; /* of a receive: what its status will not tell; of a file: the most */
    uint64_t channel;
    struct pf_group *group; /* held, for a receive from any source */
    /* Where its call was counted, if that is to move once a wildcard is resolved. */
    bool moves;
    bool has_own_bytes;
    uint64_t ticks;
    struct pf_tally *tally;
    struct pf_mpi_row *row;
    struct pf_mpi_event *event;
};

struct pf_request {
    struct pf_request *next;
    pf_word key;
    uint64_t stamp;
    bool is_persistent, is_active;
    struct pf_transfer transfer;
    struct pf_mpi_event *send_event; /* of an MPI_Isendrecv */
};

/* MPICH gives a message the same handle as the request that later receives it. */
static inline pf_word pf_message_key(pf_word handle) {
    return handle | (pf_word)1 << 63;
}

/*
 * Once a call has freed a request, another thread may be given its handle before we have looked it
 * up. So a look-up takes the value that this had before the call, and sees nothing newer.
 */
extern PF_HIDDEN uint64_t pf_request_stamp;

enum { PF_REQUEST_BITS = 9 };

/* A hash table. Its functions are inlined, since a request is otherwise copied twice each way. */
extern PF_HIDDEN struct pf_request_table {
    bool locked;
    unsigned grown; /* bits beyond PF_REQUEST_BITS */
    size_t count;
    struct pf_request **buckets; /* once it has grown */
    struct pf_pool pool;
    struct pf_request *first_buckets[1 << PF_REQUEST_BITS];
} pf_requests;

void pf_requests_grow(void);

/* Counts a request for which there was no room, and releases the group that it held. */
void pf_request_lose(struct pf_group *group);

PF_INLINE struct pf_request **pf_request_bucket(pf_word key) {
    struct pf_request **buckets =
        pf_requests.grown ? pf_requests.buckets : pf_requests.first_buckets;
    return &buckets[pf_mix(key) >> (64 - PF_REQUEST_BITS - pf_requests.grown)];
}

/*
 * Field by field, and the compiler warns of one that is missed. Assigning the struct would load 16
 * bytes at a time, and each load would stall on the narrower stores that have just filled them.
 */
PF_INLINE void pf_request_copy(struct pf_request *to, const struct pf_request *from) {
    const struct pf_transfer *t = &from->transfer;
    *to =
        (struct pf_request){NULL,
                            from->key,
                            0,
                            from->is_persistent,
                            from->is_active,
                            {t->call, t->operation, t->peer, t->tag, t->bytes, t->channel, t->group,
                             t->moves, t->has_own_bytes, t->ticks, t->tally, t->row, t->event},
                            from->send_event};
}

/* Stores a copy. On failure, releases the group that it holds. */
PF_INLINE void pf_request_add(const struct pf_request *request) {
    pf_mpi_lock(&pf_requests.locked);
    if (PF_UNLIKELY(pf_requests.count >> (PF_REQUEST_BITS + pf_requests.grown)))
        pf_requests_grow();
    struct pf_request *stored = pf_pool_take(&pf_requests.pool, sizeof *stored);
    if (stored) {
        struct pf_request **bucket = pf_request_bucket(request->key);
        pf_request_copy(stored, request);
        stored->next = *bucket;
        stored->stamp = pf_request_stamp + 1;
        PF_STORE(pf_request_stamp, stored->stamp);
        *bucket = stored;
        pf_requests.count++;
    }
    PF_UNLOCK(pf_requests.locked);
    if (!stored)
        pf_request_lose(request->transfer.group);
}

/* Sends that are complete at once may all share a handle. Any of them will do. */
PF_INLINE struct pf_request **pf_request_link(pf_word key, uint64_t stamp) {
    struct pf_request **link = pf_request_bucket(key);
    while (*link && ((*link)->key != key || (*link)->stamp > stamp))
        link = &(*link)->next;
    return link;
}

/* Copies it out. A persistent one stays, inactive, unless `even_persistent`. */
PF_INLINE bool pf_request_take(pf_word key, uint64_t stamp, bool even_persistent,
                               struct pf_request *copy) {
    pf_mpi_lock(&pf_requests.locked);
    struct pf_request **link = pf_request_link(key, stamp);
    struct pf_request *request = *link;
    if (request) {
        *copy = *request;
        request->is_active = false;
        if (even_persistent || !request->is_persistent) {
            *link = request->next;
            pf_requests.count--;
            pf_pool_return(&pf_requests.pool, request);
        }
    }
    PF_UNLOCK(pf_requests.locked);
    return request != NULL;
}

/* A persistent request, which only the thread that starts it may touch. */
struct pf_request *pf_request_find(pf_word key);
