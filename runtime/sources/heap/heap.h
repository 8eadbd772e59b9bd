/* The heap profile, as the rest of the runtime sees it. */
#pragma once

#include "base/system.h"
#include "sources/heap/records.h"

/*
 * At the runtime's start. With `finds_owners`, large blocks can be found by any of their addresses.
 */
void pf_heap_configure(enum pf_heap_mode mode, bool finds_owners);

void pf_heap_stop(void);

/* Other handlers of fork may allocate, while the child still has its parent's spool and lock. */
void pf_heap_before_fork(void);
void pf_heap_in_parent(void);
void pf_heap_in_child(bool is_profiled);

/* What the calling thread has allocated, less what it has freed. */
extern PF_THREAD_LOCAL int64_t pf_heap_growth;

void pf_heap_snapshot(const char *name, size_t length);

/*
 * For looking up owners, also in a signal handler. The first fails where the calling thread was
 * interrupted with the lock. An owner is a stack node, or 0.
 */
bool pf_heap_try_lock(void);
uint32_t pf_heap_owner_of(uintptr_t address);
void pf_heap_unlock(void);
