/* Applies the plan for one binary, while the process has one thread. */
#pragma once

#include "sources/probes/format.h"

/* All of its patches or none. Returns NULL and an address in its code, or what stopped it. */
const char *pf_patch_binary(const struct pf_probe_plan *plan, const struct pf_probed_binary *binary,
                            uintptr_t *code);
