/*
 * How to step from an address to its caller, in eight bytes, and the cache of such rules that all
 * threads share. Nearly every frame needs only the stack pointer, the frame pointer and the return
 * address; the rest are marked to be interpreted. Safe in a signal handler.
 */
#pragma once

#include "base/system.h"
#include "unwind/cfi.h"

#include <string.h>

enum pf_rule_kind {
    PF_RULE_FROM_SP,   /* the CFA is sp + cfa */
    PF_RULE_FROM_FP,   /* the CFA is fp + cfa */
    PF_RULE_REALIGNED, /* the CFA is stored at fp + cfa, and the caller's fp at fp */
    PF_RULE_ROOT,
    PF_RULE_SIGNAL,
    PF_RULE_INTERPRET,
    PF_RULE_CHAIN, /* follow the frame pointer, as the SPEC asks */
    PF_RULE_GUESS, /* there is no table */
};

struct pf_rule {
    uint64_t kind : 3;
    uint64_t module : 13;
    int64_t ra : 12; /* saved this many words from the CFA; 0 if it is still in its register */
    int64_t fp : 12;
    int64_t cfa : 24;
};

static inline struct pf_cached_rule *pf_rule_slot(struct pf_cached_rule *cache, uint64_t key) {
    return &cache[pf_mix(key) >> (64 - PF_RULE_CACHE_BITS)];
}

static inline bool pf_rule_cached(struct pf_cached_rule *cache, uint64_t key,
                                  struct pf_rule *rule) {
    const struct pf_cached_rule *slot = pf_rule_slot(cache, key);
    uint64_t bits = __atomic_load_n(&slot->rule, __ATOMIC_RELAXED);
    memcpy(rule, &bits, sizeof bits);
    return (__atomic_load_n(&slot->check, __ATOMIC_RELAXED) ^ pf_mix(bits)) == key;
}

/*
 * Calls return to few addresses, but a signal interrupts at any. So the rule of an interrupted
 * address is cached for its whole block of code, where it holds for all of it.
 */
enum { PF_RULE_BLOCK = 32 };

static inline uint64_t pf_block_key(uintptr_t address) {
    return address / PF_RULE_BLOCK | 1ULL << 63;
}

/* Reads the tables, and caches the result. */
struct pf_rule pf_rule_derive(struct pf_window *window, struct pf_cfi *cfi, uintptr_t address,
                              bool interrupted);
