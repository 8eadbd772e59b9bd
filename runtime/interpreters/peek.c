/* Runs in a signal handler. */
#include "interpreters/peek.h"

#include "base/memory.h"

#include <string.h>

enum { PAGE = 4096, BLOCK = PF_PEEK_BLOCK, BLOCKS = PF_PEEK_BLOCKS };

void pf_peek_open(struct pf_peek *peek, int tid, struct pf_peek_trail *trail) {
    peek->tid = tid;
    peek->is_direct = peek->has_failed = false;
    peek->trail = trail;
    peek->filled = 0;
    memset(peek->probed, 0, sizeof peek->probed);
}

/* The kernel stops at the first block that is not mapped. */
static unsigned fetch(struct pf_peek *peek, void *to, const uintptr_t *starts, unsigned count) {
    struct iovec remote[BLOCKS];
    for (unsigned i = 0; i < count; i++)
        remote[i] = (struct iovec){(void *)starts[i], BLOCK};
    const struct iovec local = {to, (size_t)count * BLOCK};
    const long copied =
        pf_syscall(process_vm_readv, peek->tid ?: pf_tid(), &local, 1, remote, count, 0);
    return copied > 0 ? (unsigned)(copied / BLOCK) : 0;
}

static void follow_trail(struct pf_peek *peek) {
    struct pf_peek_trail *trail = peek->trail;
    peek->filled = trail->count ? fetch(peek, peek->blocks, trail->starts, trail->count) : 0;
    memcpy(peek->starts, trail->starts, peek->filled * sizeof *peek->starts);
    memset(peek->is_used, 0, sizeof peek->is_used);
    trail->count = 0;
}

static const unsigned char *block_at(struct pf_peek *peek, uintptr_t start) {
    struct pf_peek_trail *trail = peek->trail;
    if (!peek->filled && trail)
        follow_trail(peek);
    unsigned slot = 0;
    const unsigned count = pf_min(peek->filled, BLOCKS);
    while (slot < count && peek->starts[slot] != start)
        slot++;
    if (slot == count) {
        slot = peek->filled++ % BLOCKS;
        const bool is_copied = peek->tid ? fetch(peek, peek->blocks[slot], &start, 1)
                                         : pf_copy(peek->blocks[slot], start, BLOCK);
        peek->starts[slot] = is_copied ? start : 1; /* no block starts there */
        peek->is_used[slot] = false;
        if (!is_copied)
            return NULL;
    }
    if (trail && !peek->is_used[slot] && trail->count < BLOCKS)
        trail->starts[trail->count++] = start;
    peek->is_used[slot] = true;
    return peek->blocks[slot];
}

static inline bool is_probed(struct pf_peek *peek, uintptr_t address) {
    const uintptr_t last_byte = address | (PAGE - 1);
    uintptr_t *slot = &peek->probed[pf_mix(last_byte) >> (64 - PF_PEEK_PAGE_BITS)];
    if (*slot != last_byte && pf_is_readable(address))
        *slot = last_byte;
    return *slot == last_byte;
}

bool pf_peek_copy(struct pf_peek *peek, void *to, uintptr_t from, size_t length) {
    for (size_t done = 0, part; done < length; done += part, from += part) {
        const unsigned char *block = (const unsigned char *)(from / BLOCK * BLOCK);
        if (!peek->is_direct || !is_probed(peek, from))
            block = block_at(peek, (uintptr_t)block);
        if (!block) {
            memset(to, 0, length);
            peek->has_failed = true;
            return false;
        }
        part = pf_min(length - done, BLOCK - from % BLOCK);
        memcpy((char *)to + done, block + from % BLOCK, part);
    }
    return true;
}

/*
 * The kernel pins each remote page, and only copies a local one, which is eight times faster. So in
 * this process the pieces are the local side, and are written to `to`.
 */
bool pf_peek_gather(struct pf_peek *peek, void *to, const struct iovec *pieces, unsigned count) {
    struct iovec whole = {to, 0};
    for (unsigned i = 0; i < count; i++)
        whole.iov_len += pieces[i].iov_len;
    const long copied = peek->tid
                            ? pf_syscall(process_vm_readv, peek->tid, &whole, 1, pieces, count, 0)
                            : pf_syscall(process_vm_writev, pf_tid(), pieces, count, &whole, 1, 0);
    if (copied == (long)whole.iov_len)
        return true;
    bool is_whole = true; /* the call itself may have been refused */
    for (unsigned i = 0; i < count && is_whole; to = (char *)to + pieces[i++].iov_len)
        is_whole = pf_peek_copy(peek, to, (uintptr_t)pieces[i].iov_base, pieces[i].iov_len);
    return is_whole;
}

uint64_t pf_peek_number(struct pf_peek *peek, uintptr_t from, size_t length) {
    const size_t skipped = from % sizeof(uint64_t);
    uint64_t value = 0;
    if (peek->is_direct && skipped + length <= sizeof value && is_probed(peek, from))
        return *(const volatile uint64_t *)(from - skipped) >> 8 * skipped &
               UINT64_MAX >> 8 * (sizeof value - length);
    pf_peek_copy(peek, &value, from, length);
    return value;
}

bool pf_peek_equals(struct pf_peek *peek, uintptr_t from, const char *text) {
    for (;; from++, text++)
        if (pf_peek_number(peek, from, 1) != (unsigned char)*text)
            return false;
        else if (!*text)
            return true;
}

uint64_t pf_peek_hash(struct pf_peek *peek, uint64_t hash, uintptr_t from, size_t length) {
    for (size_t at = 0; at < length && !peek->has_failed; at += sizeof hash)
        hash = pf_hash_in(hash, pf_peek_number(peek, from + at, pf_min(length - at, sizeof hash)));
    return pf_hash_in(hash, length);
}
