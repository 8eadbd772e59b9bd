/* Reading memory that may not be there. Safe in a signal handler; never faults. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies `length` bytes, all or none. */
bool pf_copy(void *to, uintptr_t from, size_t length);

/* True only where a read of it cannot fault, until its page is unmapped. */
bool pf_is_readable(uintptr_t address);

/* True only where a read of it is sure to fault. */
bool pf_would_fault(uintptr_t address);

/* From now on nothing is sure to fault. Valgrind prints a complaint about each probe. */
void pf_memory_stop_probing(void);

/* The part of a thread's own stack that is known to be mapped, and can be read directly. */
struct pf_stack_bounds {
    uintptr_t low, high;
    uintptr_t floor; /* `low` never goes below it */
};

/* Starts from an address near the top of the calling thread's stack. */
struct pf_stack_bounds pf_stack_bounds_from(uintptr_t top);

/* Extends the bounds towards `sp`, if the memory between is one unbroken stack. */
void pf_stack_bounds_reach(struct pf_stack_bounds *bounds, uintptr_t sp);
