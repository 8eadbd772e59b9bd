/* Which of PerFlow's libraries a SPEC needs in LD_PRELOAD, besides the runtime. */
#pragma once

#include "grammar/spec.h"

/* A source that wraps libc has those wrappers in a library, which only the jobs that ask load. */
struct pf_source_library {
    const char *source;
    const char *file;      /* NULL for a source that has none */
    const char *loaded_by; /* SPEC items, separated by blanks */
    bool comes_first;      /* before the user's own preloads, which may hold an allocator */
};

/*
 * The next library that `spec` needs after `previous`, which starts as NULL. NULL after the last.
 */
const struct pf_source_library *pf_next_library(const struct pf_spec *spec,
                                                const struct pf_source_library *previous);
