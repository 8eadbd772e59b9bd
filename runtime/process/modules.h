/*
 * The loaded binaries. They are found from the kernel's list of mappings when a sample meets an
 * unknown address, so dlopen needs no wrapper (which would change whose RUNPATH it searches) and
 * the loader's lock is never taken. Safe in a signal handler.
 */
#pragma once

#include "base/system.h"
#include "unwind/address_space.h"

extern struct pf_module pf_modules[PF_MAX_MODULES]; /* numbered from 1 */
extern PF_HIDDEN uint32_t pf_module_count;

/*
 * Its `unloads` counts ended dlclose calls in the high half, and those under way in the low half.
 */
extern PF_HIDDEN struct pf_address_space pf_own_address_space;

/* The number of the module whose code holds `address`, or 0. */
uint32_t pf_module_at(uintptr_t address);

/* Records what is loaded now, unless that was done within the last `age_ns`. */
void pf_modules_refresh(uint64_t age_ns);

/* The same, when it is due: for libraries that no sample meets, in a process that is killed. */
void pf_modules_refresh_rarely(uint64_t now);

void pf_modules_after_fork(void);
