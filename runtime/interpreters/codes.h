/*
 * The spool's table of scripts' functions. An interpreter frees its own and uses their addresses
 * again, so each is copied when it is first seen. Safe in a signal handler.
 */
#pragma once

#include "interpreters/peek.h"
#include "spool/scripts.h"
#include "spool/spool.h"

/* Text in the interpreter's memory, or with `own`, in ours. */
struct pf_text {
    uintptr_t address;
    size_t bytes;
    unsigned width; /* as in pf_code */
    const char *own;
};

#define PF_OWN_TEXT(text) ((struct pf_text){.bytes = sizeof(text) - 1, .own = (text)})

struct pf_code_source {
    enum pf_language language;
    unsigned version;
    int32_t first_line;
    struct pf_text name, file, lines;
};

/* Returns its number, which is that of an equal one if there is any. 0 if it cannot be stored. */
uint32_t pf_codes_store(struct pf_peek *peek, struct pf_code_source source);

/* In a forked child, whose table is empty. */
void pf_codes_forget(void);

static inline uint64_t pf_script_frame(uint32_t code, uint64_t instruction) {
    const uint64_t offset = instruction >> PF_INSTRUCTION_BITS ? 0 : instruction;
    return pf_frame(PF_SCRIPT_MODULE, (uint64_t)(code - 1) << PF_INSTRUCTION_BITS | offset);
}

enum { PF_CODE_CACHE_BITS = 11 };

/* One thread's. A key is a hash of enough of a function to tell it from a later one. */
struct pf_code_cache {
    struct pf_cached_code {
        uint64_t key;
        uint32_t code;
        bool has_caller; /* for Java: it is inlined into another */
    } slots[1 << PF_CODE_CACHE_BITS];
};

/* Its `code` is 0 unless the key was there. */
static inline struct pf_cached_code *pf_code_slot(struct pf_code_cache *cache, uint64_t key) {
    struct pf_cached_code *slot = &cache->slots[pf_mix(key) >> (64 - PF_CODE_CACHE_BITS)];
    if (slot->key != key)
        *slot = (struct pf_cached_code){.key = key};
    return slot;
}
