/*
 * The loaded binaries. They are found from the kernel's list of mappings when a sample meets an
 * unknown address, so dlopen needs no wrapper (which would change whose RUNPATH it searches) and
 * the loader's lock is never taken. Safe in a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PF_MAX_MODULES = 4096 };

/* One load of one file. A number is never given to another, so old samples stay right. */
struct pf_module {
    uintptr_t bias;
    uint64_t checked; /* the value of pf_unloads when it was last known to be there; 0 if gone */
    uintptr_t code_start, code_end;
    uintptr_t frame_index; /* .eh_frame_hdr */
    uintptr_t header;
    uint64_t inode, fingerprint, scan;
    uint32_t record; /* its number in the spool */
    bool is_go;
};

extern struct pf_module pf_modules[PF_MAX_MODULES]; /* numbered from 1 */

/* Counts the ends of dlclose calls in its high half, and the calls under way in its low half. */
extern uint64_t pf_unloads;

/* Whether module `number` is still where it was. */
bool pf_module_check(uint32_t number);

static inline bool pf_module_is_loaded(uint32_t number) {
    return __atomic_load_n(&pf_modules[number].checked, __ATOMIC_RELAXED) ==
               __atomic_load_n(&pf_unloads, __ATOMIC_RELAXED) ||
           pf_module_check(number);
}

/* The number of the module whose code holds `address`, or 0. */
uint32_t pf_module_at(uintptr_t address);

/* Records what is loaded now, unless that was done within the last `age_ns`. */
void pf_modules_refresh(uint64_t age_ns);

/* The same, when it is due: for libraries that no sample meets, in a process that is killed. */
void pf_modules_refresh_rarely(uint64_t now);

void pf_modules_after_fork(void);
