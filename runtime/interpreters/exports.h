/* The dynamic symbols of a loaded binary, which stripping leaves in. Safe in a signal handler. */
#pragma once

#include "interpreters/peek.h"

struct pf_exports {
    struct pf_peek *peek;
    uintptr_t bias, symbols, names, gnu_hash;
};

/* False if the loader has not mapped all of it yet. */
bool pf_exports_open(struct pf_exports *exports, struct pf_peek *peek, uintptr_t header,
                     uintptr_t bias);

/* Where a function or variable that it defines is. Its `start` is 0 if there is none. */
struct pf_span pf_export(const struct pf_exports *exports, const char *name);
