/* The memory that holds a binary's stubs: its moved instructions, and its calls to the probes. */
#pragma once

#include "base/system.h"
#include "sources/probes/format.h"

enum { PF_MAX_PROBED = 256 };

struct pf_stubs {
    uintptr_t start, bias;
    const struct pf_probed_binary *binary;
    const struct pf_origin *origins;
};

/* Writable memory within reach of the binary, or NULL. */
char *pf_stubs_map(const struct pf_probed_binary *binary, uintptr_t bias);
void pf_stubs_unmap(const struct pf_probed_binary *binary, char *start);

void pf_stubs_add(struct pf_stubs stubs);

/* Keeps a stub from calling its probe of coverage again. */
void pf_stubs_disarm(uint32_t probe);
