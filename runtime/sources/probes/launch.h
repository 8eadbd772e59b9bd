/* Which run an instrumented program is part of, where no plugin says so. */
#pragma once

#include <stdint.h>

struct pf_launch {
    uint64_t name; /* the same in all its ranks, on every node, and in no other launch */
    enum { PF_BY_ITSELF, PF_BY_SRUN, PF_BY_MPIRUN } kind;
    const char *node;
};

/* Before main. */
struct pf_launch pf_launch_find(void);

uint64_t pf_hash_text(uint64_t hash, const char *text);
