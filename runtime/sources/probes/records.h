/* The spool's records of an instrumented program. spool/format.h has the rules for these. */
#pragma once

#include "spool/format.h"

/* In an instrumented program: a function, a library call or a loop, in the catalog's order. */
struct pf_probe {
    uint64_t untimed; /* the calls that are in no pf_region: too deep, or without room */
    uint32_t module;  /* 0 if its binary was left alone */
    uint32_t ran;     /* only where coverage is all that is recorded */
};
