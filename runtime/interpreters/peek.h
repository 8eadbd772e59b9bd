/*
 * Reads an interpreter's structures, in this process or in another. Any pointer in them may be
 * stale, so a read can fail, and never faults. Safe in a signal handler.
 */
#pragma once

#include "base/system.h"

#include <sys/uio.h>

enum { PF_PEEK_BLOCK = 512, PF_PEEK_BLOCKS = 96, PF_PEEK_PAGE_BITS = 7 };

/* The blocks that a thread's last walk used. The next one fetches them all in one system call. */
struct pf_peek_trail {
    unsigned count;
    uintptr_t starts[PF_PEEK_BLOCKS];
};

struct pf_peek {
    int tid; /* a thread of the process that is read, or 0 for this process */
    /*
     * Whether a page is read in place, once a probe has found it mapped. That is five times faster
     * than the kernel's copy, but is safe only while no other thread can free what is read.
     */
    bool is_direct;
    bool has_failed; /* a read since pf_peek_open */
    struct pf_peek_trail *trail;
    uintptr_t probed[1 << PF_PEEK_PAGE_BITS];
    unsigned filled;
    uintptr_t starts[PF_PEEK_BLOCKS];
    bool is_used[PF_PEEK_BLOCKS];
    unsigned char blocks[PF_PEEK_BLOCKS][PF_PEEK_BLOCK];
};

/* Starts a walk, in which each block is read at most once. `trail` may be NULL. */
void pf_peek_open(struct pf_peek *peek, int tid, struct pf_peek_trail *trail);

/* A read that fails gives zeros, and sets `has_failed`. */
bool pf_peek_copy(struct pf_peek *peek, void *to, uintptr_t from, size_t length);

/* Copies many pieces, one after another, in one system call. */
bool pf_peek_gather(struct pf_peek *peek, void *to, const struct iovec *pieces, unsigned count);

/* An unsigned number of up to 8 bytes. */
uint64_t pf_peek_number(struct pf_peek *peek, uintptr_t from, size_t length);

static inline uintptr_t pf_peek_word(struct pf_peek *peek, uintptr_t from) {
    return pf_peek_number(peek, from, sizeof(uintptr_t));
}

static inline int32_t pf_peek_int(struct pf_peek *peek, uintptr_t from) {
    return (int32_t)pf_peek_number(peek, from, sizeof(int32_t));
}

/* Whether the C string at `from` is `text`. */
bool pf_peek_equals(struct pf_peek *peek, uintptr_t from, const char *text);

static inline uint64_t pf_hash_in(uint64_t hash, uint64_t value) {
    hash = pf_mix(hash ^ value);
    return hash ^ hash >> 32;
}

uint64_t pf_peek_hash(struct pf_peek *peek, uint64_t hash, uintptr_t from, size_t length);
