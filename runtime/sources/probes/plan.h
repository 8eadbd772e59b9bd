/* Reads the plan from the end of the program's own file. It works before libc has started. */
#pragma once

#include "sources/probes/format.h"

#include <stddef.h>

/* A private copy, or NULL with the reason in `problem`. */
const struct pf_probe_plan *pf_probe_plan_read(const char **problem);

static inline char *pf_probe_plan_at(const struct pf_probe_plan *plan, uint32_t offset) {
    return (char *)(plan + 1) - plan->length + offset;
}

/* zlib's CRC-32. */
uint32_t pf_crc(const void *bytes, size_t length);
