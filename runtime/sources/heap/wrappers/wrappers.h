/* What the wrappers of libperflow_heap.so share. */
#pragma once

#include "base/system.h"
#include "sources/heap/hooks.h"

/* NULL until the library's constructor has run, and if nothing is recorded. */
extern PF_HIDDEN const struct pf_heap_hooks *pf_heap_hooks;

/* Once, before any library is loaded by dlopen. */
PF_HIDDEN void pf_heap_find_operators(void);

/* For the allocator's own operator new and delete, which need not call malloc and free. */
PF_HIDDEN void *pf_heap_new(void *(*real)(uintptr_t, uintptr_t, uintptr_t), size_t size,
                            uintptr_t b, uintptr_t c);
PF_HIDDEN void pf_heap_forget(void *block);

/* Whether an address is in the binary that the allocator is in. */
PF_HIDDEN bool pf_is_in_allocator(const void *address);
