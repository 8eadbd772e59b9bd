#include "grammar/events.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>

#define HARDWARE(name) PF_EVENT_PERF, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PF_EVENT_PERF, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CACHE_CONFIG(cache, operation, result) ((cache) | (operation) << 8 | (result) << 16)
#define CACHE(cache, operation, result)                                                            \
    PF_EVENT_PERF, PERF_TYPE_HW_CACHE,                                                             \
        CACHE_CONFIG(PERF_COUNT_HW_CACHE_##cache, PERF_COUNT_HW_CACHE_OP_##operation,              \
                     PERF_COUNT_HW_CACHE_RESULT_##result)
#define PRESET "", PF_EVENT_PRESET, 0, 0

/* One of perf's names is also PAPI's only where the kernel counts the same on every CPU. */
const struct pf_known_event pf_known_events[] = {
    {"cycles", "TOT_CYC", "cpu-cycles", HARDWARE(CPU_CYCLES), "core cycles"},
    {"instructions", "TOT_INS", "", HARDWARE(INSTRUCTIONS), "instructions retired"},
    {"ref-cycles", "REF_CYC", "", HARDWARE(REF_CPU_CYCLES), "cycles at the nominal frequency"},
    {"branches", "BR_INS", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "branches"},
    {"brmsp", "BR_MSP", PRESET, "mispredicted branches; on Intel, only conditional ones"},
    {"dpops", "DP_OPS", PRESET, "floating-point operations in double precision"},
    {"spops", "SP_OPS", PRESET, "floating-point operations in single precision"},
    {"fpops", "FP_OPS", PRESET, "floating-point operations"},
    {"ldins", "LD_INS", PRESET, "load instructions"},
    {"srins", "SR_INS", PRESET, "store instructions"},
    {"l1dcm", "L1_DCM", PRESET, "level 1 data cache misses"},
    {"l1icm", "L1_ICM", PRESET, "level 1 instruction cache misses"},
    {"l1ica", "L1_ICA", PRESET, "level 1 instruction cache accesses"},
    {"l1ldm", "L1_LDM", PRESET, "level 1 load misses"},
    {"l1stm", "L1_STM", PRESET, "level 1 store misses"},
    {"l2dcm", "L2_DCM", PRESET, "level 2 data cache misses"},
    {"l2icm", "L2_ICM", PRESET, "level 2 instruction cache misses"},
    {"l2ldm", "L2_LDM", PRESET, "level 2 load misses"},
    {"l2tcm", "L2_TCM", PRESET, "level 2 cache misses"},
    {"l3tca", "L3_TCA", PRESET, "level 3 cache accesses"},
    {"l3tcm", "L3_TCM", PRESET, "level 3 cache misses"},
    {"l3dcr", "L3_DCR", PRESET, "level 3 data reads"},
    {"l3dcw", "L3_DCW", PRESET, "level 3 data writes"},
    {"l3ldm", "L3_LDM", PRESET, "level 3 load misses"},
    {"tlbdm", "TLB_DM", PRESET, "data TLB misses"},
    {"tlbim", "TLB_IM", PRESET, "instruction TLB misses"},
    {"stlicy", "STL_ICY", PRESET, "cycles with no instruction issued"},
    {"resstl", "RES_STL", PRESET, "cycles stalled on a resource"},
    {"bus-cycles", "", "", HARDWARE(BUS_CYCLES), "bus cycles"},
    {"branch-misses", "", "", HARDWARE(BRANCH_MISSES), "mispredicted branches"},
    {"cache-references", "", "", HARDWARE(CACHE_REFERENCES),
     "cache accesses: level 3 on Intel, 2 on AMD, 1 on Arm"},
    {"cache-misses", "", "", HARDWARE(CACHE_MISSES),
     "cache misses: level 3 on Intel, 2 on AMD, 1 on Arm"},
    {"stalled-cycles-frontend", "", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "cycles stalled on fetching instructions"},
    {"stalled-cycles-backend", "", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "cycles stalled on executing them"},
    {"l1-dcache-loads", "", "", CACHE(L1D, READ, ACCESS), "loads; on AMD and Arm, stores too"},
    {"l1-dcache-load-misses", "", "", CACHE(L1D, READ, MISS),
     "level 1 data cache misses, as the kernel defines them"},
    {"l1-dcache-stores", "", "", CACHE(L1D, WRITE, ACCESS), "stores"},
    {"l1-dcache-store-misses", "", "", CACHE(L1D, WRITE, MISS), "level 1 store misses"},
    {"l1-icache-loads", "", "", CACHE(L1I, READ, ACCESS), "instruction fetches"},
    {"llc-loads", "", "", CACHE(LL, READ, ACCESS), "last-level cache loads"},
    {"llc-load-misses", "", "", CACHE(LL, READ, MISS), "last-level cache load misses"},
    {"llc-stores", "", "", CACHE(LL, WRITE, ACCESS), "last-level cache stores"},
    {"llc-store-misses", "", "", CACHE(LL, WRITE, MISS), "last-level cache store misses"},
    {"dtlb-load-misses", "", "", CACHE(DTLB, READ, MISS), "data TLB misses of loads"},
    {"itlb-load-misses", "", "", CACHE(ITLB, READ, MISS), "instruction TLB misses"},
    {"task-clock", "", "", SOFTWARE(TASK_CLOCK), "nanoseconds on a CPU"},
    {"cpu-clock", "", "", SOFTWARE(CPU_CLOCK), "nanoseconds on a CPU, by the CPU's own clock"},
    {"page-faults", "", "faults", SOFTWARE(PAGE_FAULTS), "page faults"},
    {"minor-faults", "", "", SOFTWARE(PAGE_FAULTS_MIN), "page faults served from memory"},
    {"major-faults", "", "", SOFTWARE(PAGE_FAULTS_MAJ), "page faults that read a file or swap"},
    {"alignment-faults", "", "", SOFTWARE(ALIGNMENT_FAULTS), "unaligned accesses that trapped"},
    {"emulation-faults", "", "", SOFTWARE(EMULATION_FAULTS), "instructions that were emulated"},
    {"context-switches", "", "cs", SOFTWARE(CONTEXT_SWITCHES), "context switches (never sampled)"},
    {"cpu-migrations", "", "migrations", SOFTWARE(CPU_MIGRATIONS),
     "moves to another CPU (never sampled)"},
};
const size_t pf_known_event_count = sizeof pf_known_events / sizeof *pf_known_events;

/* PAPI's other presets. A script written for PAPI still runs, and reads "unavailable". */
static const char unmapped_presets[] =
    "BRU_IDL BR_CN BR_NTK BR_PRC BR_TKN BR_UCN BTAC_M CA_CLN CA_INV CA_ITV CA_SHR CA_SNP CSR_FAL "
    "CSR_SUC CSR_TOT FAD_INS FDV_INS FMA_INS FML_INS FNV_INS FPU_IDL FP_INS FP_STAL FSQ_INS "
    "FUL_CCY FUL_ICY FXU_IDL HW_INT INT_INS L1_DCA L1_DCH L1_DCR L1_DCW L1_ICH L1_ICR L1_ICW "
    "L1_TCA L1_TCH L1_TCM L1_TCR L1_TCW L2_DCA L2_DCH L2_DCR L2_DCW L2_ICA L2_ICH L2_ICR L2_ICW "
    "L2_STM L2_TCA L2_TCH L2_TCR L2_TCW L3_DCA L3_DCH L3_DCM L3_ICA L3_ICH L3_ICM L3_ICR L3_ICW "
    "L3_STM L3_TCH L3_TCR L3_TCW LST_INS LSU_IDL MEM_RCY MEM_SCY MEM_WCY PRF_DM STL_CCY SYC_INS "
    "TLB_SD TLB_TL TOT_IIS VEC_DP VEC_INS VEC_SP";

/* Copies the first word of a list into `word`. Returns the rest, or NULL when there is no word. */
static const char *next_word(const char *list, char word[PF_EVENT_NAME_MAX]) {
    list += strspn(list, " ");
    size_t length = strcspn(list, " ");
    if (length == 0 || length >= PF_EVENT_NAME_MAX)
        return NULL;
    memcpy(word, list, length);
    word[length] = '\0';
    return list + length;
}

/* L1_DCM becomes l1dcm. */
static void shorten_preset(const char *preset, char name[PF_EVENT_NAME_MAX]) {
    for (; *preset; preset++)
        if (*preset != '_')
            *name++ = (char)(*preset >= 'A' ? *preset - 'A' + 'a' : *preset);
    *name = '\0';
}

static bool names_preset(const char *name, const char *preset) {
    if (!*preset)
        return false;
    char short_name[PF_EVENT_NAME_MAX];
    shorten_preset(preset, short_name);
    const char *bare = pf_after(name, "PAPI_");
    return pf_same(bare ? bare : name, preset) || pf_same(name, short_name);
}

static bool names_known(const char *name, const struct pf_known_event *known) {
    char alias[PF_EVENT_NAME_MAX];
    for (const char *rest = known->aliases; (rest = next_word(rest, alias));)
        if (pf_same(name, alias))
            return true;
    return pf_same(name, known->name) || names_preset(name, known->papi);
}

/* perf names its cache events CACHE-OPERATION. Each list is in the order of the kernel's enum. */
static bool find_cache_event(const char *name, struct pf_event *event) {
    static const char *const caches[] = {"l1-dcache-", "l1-icache-", "llc-", "dtlb-",
                                         "itlb-",      "branch-",    "node-"};
    static const char *const outcomes[] = {"loads",        "load-misses", "stores",
                                           "store-misses", "prefetches",  "prefetch-misses"};
    for (unsigned cache = 0; cache < sizeof caches / sizeof *caches; cache++) {
        const char *rest = pf_after(name, caches[cache]);
        for (unsigned i = 0; rest && i < sizeof outcomes / sizeof *outcomes; i++) {
            if (!pf_same(rest, outcomes[i]))
                continue;
            event->type = PERF_TYPE_HW_CACHE;
            event->config = CACHE_CONFIG(cache, i / 2, i % 2);
            snprintf(event->name, sizeof event->name, "%s%s", caches[cache], outcomes[i]);
            return true;
        }
    }
    return false;
}

static bool find_raw_event(const char *name, struct pf_event *event) {
    const char *code = pf_after(name, "r0x");
    if (!code)
        code = pf_after(name, "r");
    const char *rest = code ? pf_digits(code, 16, &event->config) : NULL;
    if (!rest || *rest)
        return false;
    event->type = PERF_TYPE_RAW;
    snprintf(event->name, sizeof event->name, "r%04llx", (unsigned long long)event->config);
    return true;
}

bool pf_event_find(const char *name, struct pf_event *event) {
    *event = (struct pf_event){.kind = PF_EVENT_PERF, .preset = ""};
    for (size_t i = 0; i < pf_known_event_count; i++) {
        const struct pf_known_event *known = &pf_known_events[i];
        if (!names_known(name, known))
            continue;
        memcpy(event->name, known->name, strlen(known->name) + 1);
        event->kind = known->kind;
        event->type = known->type;
        event->config = known->config;
        event->preset = known->papi;
        return true;
    }
    char preset[PF_EVENT_NAME_MAX];
    for (const char *rest = unmapped_presets; (rest = next_word(rest, preset));) {
        if (names_preset(name, preset)) {
            shorten_preset(preset, event->name);
            event->kind = PF_EVENT_PRESET;
            return true;
        }
    }
    return find_cache_event(name, event) || find_raw_event(name, event);
}

void pf_event_suggest(struct pf_nearest *nearest) {
    char word[PF_EVENT_NAME_MAX];
    for (size_t i = 0; i < pf_known_event_count; i++) {
        const struct pf_known_event *known = &pf_known_events[i];
        pf_nearest_offer(nearest, known->name);
        for (const char *rest = known->aliases; (rest = next_word(rest, word));)
            pf_nearest_offer(nearest, word);
        if (*known->papi) {
            snprintf(word, sizeof word, "PAPI_%s", known->papi);
            pf_nearest_offer(nearest, word);
        }
    }
}
