/* Which kind of CPU this is, as far as its counters go. */
#pragma once

#include <stdint.h>

/* CPUs whose events have the same codes. Each is a bit, so that presets.def can join them. */
enum pf_family {
    PF_UNKNOWN_FAMILY = 0,
    PF_SANDY_BRIDGE = 1 << 0, /* and Ivy Bridge */
    PF_HASWELL = 1 << 1,
    PF_BROADWELL = 1 << 2,
    PF_SKYLAKE = 1 << 3, /* and Cascade Lake */
    PF_ICE_LAKE = 1 << 4,
    PF_SAPPHIRE_RAPIDS = 1 << 5, /* and Emerald and Granite Rapids */
    PF_ALDER_LAKE = 1 << 6,      /* its performance cores, and Raptor Lake's */
    PF_ZEN1 = 1 << 7,
    PF_ZEN2 = 1 << 8,
    PF_ZEN3 = 1 << 9,
    PF_ZEN4 = 1 << 10,
    PF_ZEN5 = 1 << 11,
    PF_NEOVERSE_N1 = 1 << 12, /* and N2 and V1 */
    PF_NEOVERSE_V2 = 1 << 13, /* as in Grace */
    PF_OTHER_ARM = 1 << 14,
};

enum { PF_MAX_PMUS = 3 };

struct pf_processor {
    enum pf_family family;
    const char *name; /* libpfm4's for the family */
    /* A hybrid CPU has a PMU for each kind of core, and these are their types. Others have none. */
    unsigned pmus;
    uint32_t pmu_types[PF_MAX_PMUS];
};

/* LIBPFM_FORCE_PMU names another family, as it does for libpfm4. Not for signal handlers. */
const struct pf_processor *pf_processor(void);
