/*
 * All that the unwinder knows of the process whose stacks it walks. That may be its own process, as
 * in process/modules.c, or another one. Safe in a signal handler, if these functions are.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PF_MAX_MODULES = 4096 };

/* One load of one file. A number is never given to another, so old samples stay right. */
struct pf_module {
    uintptr_t bias;
    uint64_t checked; /* the value of `unloads` when it was last known to be there; 0 if gone */
    uintptr_t code_start, code_end;
    uintptr_t frame_index; /* .eh_frame_hdr */
    uintptr_t header;
    uint64_t inode, fingerprint, scan;
    uint32_t record; /* its number in the spool */
    bool is_go, has_build_id;
};

/* No lock guards an entry: a torn one fails its check. */
struct pf_cached_rule {
    uint64_t check, rule;
};

enum { PF_RULE_CACHE_BITS = 14 };

/* Where the code of an instrumented function's stub was moved from. */
struct pf_stub_origin {
    uintptr_t address;
    uint16_t pushed; /* bytes by which the stack pointer is lower than it is there */
    uint16_t link;   /* if not 0, the link register is saved this far above the stack pointer */
};

struct pf_address_space {
    const struct pf_module *modules; /* numbered from 1; the first is all zero */
    struct pf_cached_rule *rules;    /* 1 << PF_RULE_CACHE_BITS of them, zero at first */
    /* Changes whenever a module may have been unloaded, and is never 0. */
    uint64_t unloads;
    /* NULL unless the process has stubs. False if `pc` is in none. */
    bool (*find_stub_origin)(uintptr_t pc, struct pf_stub_origin *origin);
    /* NULL, or for a module without .eh_frame_hdr: the address of the FDE that may hold `pc`. */
    uintptr_t (*find_unindexed_entry)(struct pf_address_space *space, uintptr_t pc);
    /* Copies `length` bytes, all or none. It never faults. */
    bool (*read)(struct pf_address_space *space, void *to, uintptr_t from, size_t length);
    /* The number of the module whose code holds `address`, or 0. */
    uint32_t (*module_at)(struct pf_address_space *space, uintptr_t address);
    /* Whether a module that was last checked before an unload is still where it was. */
    bool (*check_module)(struct pf_address_space *space, uint32_t number);
    uintptr_t loader; /* the address of ld.so's ELF header */
    bool follows_frame_pointers;
};

static inline bool pf_module_is_loaded(struct pf_address_space *space, uint32_t number) {
    return __atomic_load_n(&space->modules[number].checked, __ATOMIC_RELAXED) ==
               __atomic_load_n(&space->unloads, __ATOMIC_RELAXED) ||
           space->check_module(space, number);
}
