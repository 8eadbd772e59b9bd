/* R's frames, from its list of contexts. Safe in a signal handler. */
#pragma once

#include "interpreters/walk.h"

/* The addresses of its variables. */
struct pf_r {
    uintptr_t context, nil, global, base, base_namespace;
};

/* Completes `facts`. */
void pf_r_find(struct pf_r *r, const struct pf_exports *exports, struct pf_interpreter *facts);

/* Returns false for a torn read. */
bool pf_r_walk(const struct pf_r *r, struct pf_script_walk *walk, struct pf_script_stack *stack,
               uint32_t module);
