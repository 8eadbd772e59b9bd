#include "grammar/processor.h"

#include "base/environment.h"
#include "base/system.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static const struct {
    enum pf_family family;
    const char *name;
    const char *other_names;
} families[] = {
    {PF_SANDY_BRIDGE, "snb", "snb_ep ivb ivb_ep"},
    {PF_HASWELL, "hsw", "hsw_ep"},
    {PF_BROADWELL, "bdw", "bdw_ep"},
    {PF_SKYLAKE, "skx", "skl clx"},
    {PF_ICE_LAKE, "icx", "icl"},
    {PF_SAPPHIRE_RAPIDS, "spr", "emr gnr"},
    {PF_ALDER_LAKE, "adl_glc", "adl_grt"},
    {PF_ZEN1, "amd64_fam17h_zen1", "amd64_fam17h"},
    {PF_ZEN2, "amd64_fam17h_zen2", NULL},
    {PF_ZEN3, "amd64_fam19h_zen3", NULL},
    {PF_ZEN4, "amd64_fam19h_zen4", NULL},
    {PF_ZEN5, "amd64_fam1ah_zen5", NULL},
    {PF_NEOVERSE_N1, "arm_n1", "arm_n2 arm_v1"},
    {PF_NEOVERSE_V2, "arm_v2", NULL},
    {PF_OTHER_ARM, "arm", "arm_*"},
};
enum { FAMILIES = sizeof families / sizeof *families };

#ifdef __x86_64__

/* In the order of the kernel's own preference: the performance cores first. */
static const char *const hybrid_pmus[PF_MAX_PMUS] = {"cpu_core", "cpu_atom", "cpu_lowpower"};

// clang-format off
static enum pf_family intel_family(unsigned model) {
    switch (model) {
    case 0x2a: case 0x2d: case 0x3a: case 0x3e: return PF_SANDY_BRIDGE;
    case 0x3c: case 0x3f: case 0x45: case 0x46: return PF_HASWELL;
    case 0x3d: case 0x47: case 0x4f: case 0x56: return PF_BROADWELL;
    case 0x4e: case 0x55: case 0x5e: case 0x8e: case 0x9e: case 0xa5: case 0xa6: return PF_SKYLAKE;
    case 0x6a: case 0x6c: case 0x7d: case 0x7e: case 0x8c: case 0x8d: case 0xa7: return PF_ICE_LAKE;
    case 0x8f: case 0xad: case 0xae: case 0xcf: return PF_SAPPHIRE_RAPIDS;
    case 0x97: case 0x9a: case 0xb7: case 0xba: case 0xbf: return PF_ALDER_LAKE;
    default: return PF_UNKNOWN_FAMILY;
    }
}
// clang-format on

static enum pf_family amd_family(unsigned family, unsigned model) {
    const unsigned series = model >> 4;
    if (family == 0x17)
        return series < 3 ? PF_ZEN1 : PF_ZEN2;
    if (family == 0x19)
        return series == 1 || series >= 6 ? PF_ZEN4 : PF_ZEN3;
    return family == 0x1a && series < 8 && series != 5 ? PF_ZEN5 : PF_UNKNOWN_FAMILY;
}

static enum pf_family own_family(void) {
    unsigned signature;
    unsigned maker;
    unsigned unused[3];
    __cpuid(0, unused[0], maker, unused[1], unused[2]);
    __cpuid(1, signature, unused[0], unused[1], unused[2]);
    const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    const unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
    if (maker == signature_AMD_ebx)
        return amd_family(family, model);
    return maker == signature_INTEL_ebx && family == 6 ? intel_family(model) : PF_UNKNOWN_FAMILY;
}

#else

static const char *const hybrid_pmus[PF_MAX_PMUS] = {"armv8_pmuv3_0", "armv8_pmuv3_1",
                                                     "armv8_pmuv3_2"};

static enum pf_family own_family(void) {
    char text[32];
    uint64_t id = 0;
    if (pf_read_file("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", text,
                     sizeof text) > 2)
        pf_digits(text + strlen("0x"), 16, &id);
    switch (id & 0xff00fff0) { /* the maker and the part */
    case 0x4100d0c0:
    case 0x4100d400:
    case 0x4100d490:
        return PF_NEOVERSE_N1;
    case 0x4100d4f0:
        return PF_NEOVERSE_V2;
    default:
        return PF_OTHER_ARM;
    }
}

#endif

static enum pf_family family_named(const char *name) {
    for (unsigned i = 0; i < FAMILIES; i++)
        if (pf_same(name, families[i].name) ||
            (families[i].other_names && pf_is_listed(name, strlen(name), families[i].other_names)))
            return families[i].family;
    return PF_UNKNOWN_FAMILY;
}

static void find_pmus(struct pf_processor *processor) {
    unsigned found = 0;
    for (; found < PF_MAX_PMUS; found++) {
        char text[80];
        uint64_t type = 0;
        snprintf(text, sizeof text, "/sys/bus/event_source/devices/%s/type", hybrid_pmus[found]);
        if (!pf_read_file(text, text, sizeof text) || !pf_digits(text, 10, &type))
            break;
        processor->pmu_types[found] = (uint32_t)type;
    }
    processor->pmus = found > 1 ? found : 0;
}

const struct pf_processor *pf_processor(void) {
    static struct pf_processor processor;
    if (processor.name)
        return &processor;
    const char *forced = pf_getenv("LIBPFM_FORCE_PMU");
    processor.family = forced ? family_named(forced) : own_family();
    processor.name = "unknown";
    for (unsigned i = 0; i < FAMILIES; i++)
        if (families[i].family == processor.family)
            processor.name = families[i].name;
    find_pmus(&processor);
    return &processor;
}
