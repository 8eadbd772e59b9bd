/* What the wrappers of libperflow_heap.so share. */
#pragma once

#include "core/system.h"
#include "heap/hooks.h"

/* NULL until the library's constructor has run, and if nothing is recorded. */
extern PF_HIDDEN const struct pf_heap_hooks *pf_heap_hooks;

/* The library's own malloc, aligned allocation and free, whatever the program puts before them. */
PF_HIDDEN void *pf_heap_malloc(size_t size);
PF_HIDDEN void *pf_heap_aligned(size_t alignment, size_t size);
PF_HIDDEN void pf_heap_free(void *block);

/* Whether an address is in the binary that the allocator is in. */
PF_HIDDEN bool pf_is_in_allocator(const void *address);
