/* The spool's records of the example source. spool/format.h has the rules for these. */
#pragma once

#include "spool/format.h"

/* One for each sample. */
struct pf_visit {
    uint32_t cpu;
    uint32_t is_written;
};
