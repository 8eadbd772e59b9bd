/* Items of one size, apart from the program's allocator. The caller holds any lock. */
#pragma once

#include "base/system.h"

struct pf_pool {
    void *returned; /* each starts with a pointer to the next */
    char *fresh;
    size_t room, chunks;
};

enum { PF_POOL_CHUNK = 256 * 1024, PF_POOL_CHUNKS = 1024 };

/* Its contents are undefined. NULL once the pool holds 256 MiB. */
static inline void *pf_pool_take(struct pf_pool *pool, size_t size) {
    void *item = pool->returned;
    if (item) {
        pool->returned = *(void **)item;
        return item;
    }
    if (pool->room < size) {
        char *chunk = pool->chunks < PF_POOL_CHUNKS ? pf_allocate(PF_POOL_CHUNK) : NULL;
        if (!chunk)
            return NULL;
        *pool = (struct pf_pool){NULL, chunk, PF_POOL_CHUNK, pool->chunks + 1};
    }
    pool->room -= size;
    pool->fresh += size;
    return pool->fresh - size;
}

static inline void pf_pool_return(struct pf_pool *pool, void *item) {
    *(void **)item = pool->returned;
    pool->returned = item;
}
