/* Opening an event runs in a signal handler. Encoding one does not. */
#include "grammar/perf_events.h"

#include "base/objects.h"
#include "base/system.h"
#include "grammar/processor.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* A generic event's `config` names one of a hybrid CPU's PMUs above these bits. */
enum { PMU_SHIFT = 32 };

/*
 * Marks a code as one of the kernel's cache events. On Arm the kernel refuses those where the core
 * lacks them, as an emulated one does, while a raw code would count 0.
 */
enum { CACHE_EVENT = 1 << 30 };

struct term {
    int8_t weight;
    uint32_t code;
};

static const struct preset {
    char name[8];
    unsigned families;
    struct term terms[PF_MAX_TERMS];
} presets[] = {
#define PRESET(name, families, ...) {#name, (families), {__VA_ARGS__}},
#include "grammar/presets.def"
};

/* libpfm4's pfm_perf_encode_arg_t and constants, so that building needs none of its headers. */
struct pfm_request {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};
enum { PFM_USER_LEVEL = 0x8, PFM_FOR_PERF_EVENT = 1 };
typedef int pfm_encoder(const char *, int, int, struct pfm_request *);

static pfm_encoder *load_libpfm(void) {
    void *(*open_library)(const char *, int) = pf_find_symbol("dlopen");
    void *(*find)(void *, const char *) = pf_find_symbol("dlsym");
    char *(*last_error)(void) = pf_find_symbol("dlerror");
    if (!open_library || !find || !last_error)
        return NULL;
    void *library = open_library("libpfm.so.4", RTLD_LAZY | RTLD_LOCAL);
    int (*initialize)(void) = library ? find(library, "pfm_initialize") : NULL;
    pfm_encoder *encode =
        initialize && initialize() == 0 ? find(library, "pfm_get_os_event_encoding") : NULL;
    last_error(); /* or the program's next dlerror would report our failure */
    return encode;
}

static bool encode_native(const char *name, struct perf_event_attr *attr) {
    pfm_encoder *encode = load_libpfm();
    /* libpfm4 may know a longer structure than these headers do. */
    struct {
        struct perf_event_attr attr;
        char newer_fields[128];
    } native = {.attr.size = sizeof native.attr};
    struct pfm_request request = {.attr = &native.attr, .size = sizeof request};
    if (!encode || encode(name, PFM_USER_LEVEL, PFM_FOR_PERF_EVENT, &request) != 0)
        return false;
    attr->type = native.attr.type;
    attr->config = native.attr.config;
    attr->config1 = native.attr.config1;
    attr->config2 = native.attr.config2;
    return true;
}

/* Returns the number of its terms. */
static unsigned encode_preset(const char *name, int8_t *weights, struct perf_event_attr *terms) {
    const struct preset *preset = presets;
    while (!(preset->families & pf_processor()->family) || strcmp(preset->name, name) != 0)
        if (++preset == presets + sizeof presets / sizeof *presets)
            return 0;
    unsigned count = 0;
    for (; count < PF_MAX_TERMS && preset->terms[count].weight; count++) {
        weights[count] = preset->terms[count].weight;
        const uint32_t code = preset->terms[count].code;
        terms[count].type = code & CACHE_EVENT ? PERF_TYPE_HW_CACHE : PERF_TYPE_RAW;
        terms[count].config = code & ~(uint32_t)CACHE_EVENT;
    }
    return count;
}

static bool is_generic(const struct perf_event_attr *attr) {
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

/* Arm's architecture fixes the presets' codes. Intel's differ between its two kinds of core. */
static unsigned pmus_for(const struct pf_event *event, const struct perf_event_attr *term) {
    const unsigned arm = PF_NEOVERSE_N1 | PF_NEOVERSE_V2 | PF_OTHER_ARM;
    const bool is_everywhere =
        is_generic(term) || (event->kind == PF_EVENT_PRESET && pf_processor()->family & arm);
    return is_everywhere ? (unsigned)pf_max(1, pf_processor()->pmus) : 1;
}

static struct perf_event_attr counter_on(struct perf_event_attr attr, unsigned pmu) {
    if (is_generic(&attr) && pf_processor()->pmus)
        attr.config |= (uint64_t)pf_processor()->pmu_types[pmu] << PMU_SHIFT;
    else if (attr.type == PERF_TYPE_RAW && pf_processor()->pmus)
        attr.type = pf_processor()->pmu_types[pmu];
    attr.size = sizeof attr;
    attr.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    /* These two happen in the kernel only. Without it they would read 0, not "unavailable". */
    const bool in_kernel =
        attr.type == PERF_TYPE_SOFTWARE && (attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                            attr.config == PERF_COUNT_SW_CPU_MIGRATIONS);
    attr.exclude_kernel = attr.exclude_hv = !in_kernel;
    return attr;
}

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

/* The same code counts something else on another CPU, so the family is a part of the text. */
static void describe(struct pf_formula *formula, const struct perf_event_attr *terms) {
    if (terms->type != PERF_TYPE_SOFTWARE)
        APPEND(formula->text, "%s: ", pf_processor()->name);
    for (unsigned i = 0; i < formula->terms; i++) {
        const unsigned long long config = terms[i].config;
        if (i)
            APPEND(formula->text, formula->weights[i] < 0 ? " - " : " + ");
        if (formula->weights[i] > 1)
            APPEND(formula->text, "%d*", formula->weights[i]);
        if (terms[i].type == PERF_TYPE_RAW)
            APPEND(formula->text, "r%04llx", config);
        else
            APPEND(formula->text, "type=%u,config=0x%llx", terms[i].type, config);
        if (terms[i].config1 || terms[i].config2)
            APPEND(formula->text, ",config1=0x%llx,config2=0x%llx",
                   (unsigned long long)terms[i].config1, (unsigned long long)terms[i].config2);
    }
}

unsigned pf_perf_encode(const struct pf_event *event, struct pf_formula *formula,
                        struct perf_event_attr attrs[PF_MAX_COUNTERS]) {
    struct perf_event_attr terms[PF_MAX_TERMS] = {{.type = event->type, .config = event->config}};
    *formula = (struct pf_formula){.terms = 1, .weights = {1}};
    if (event->kind == PF_EVENT_PRESET)
        formula->terms = encode_preset(event->preset, formula->weights, terms);
    else if (event->kind == PF_EVENT_NATIVE)
        formula->terms = encode_native(event->name, terms);
    if (!formula->terms)
        return 0;
    formula->pmus = pmus_for(event, terms);
    describe(formula, terms);
    for (unsigned i = 0; i < formula->terms * formula->pmus; i++)
        attrs[i] = counter_on(terms[i / formula->pmus], i % formula->pmus);
    return formula->terms * formula->pmus;
}

uint32_t pf_perf_pmu(const struct perf_event_attr *attr) {
    if (!is_generic(attr))
        return attr->type;
    return (uint32_t)(attr->config >> PMU_SHIFT) ?: PERF_TYPE_RAW;
}

int pf_perf_open(const struct perf_event_attr *attr, int group) {
    return (int)pf_syscall(perf_event_open, attr, 0, -1, group, PERF_FLAG_FD_CLOEXEC);
}
