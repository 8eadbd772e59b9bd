#include "grammar/libraries.h"

#include <string.h>

static const struct pf_source_library libraries[] = {
#define SWITCH(name, word)
#define SOURCE(name, ...) {.source = #name, __VA_ARGS__},
#include "sources.def"
};

static bool is_needed(const struct pf_source_library *library, const struct pf_spec *spec) {
    for (size_t i = 0; library->file && i < PF_SWITCH_COUNT; i++) {
        const char *word = pf_switch_names[i];
        if (spec->switches[i] && pf_is_listed(word, strlen(word), library->loaded_by))
            return true;
    }
    return false;
}

const struct pf_source_library *pf_next_library(const struct pf_spec *spec,
                                                const struct pf_source_library *previous) {
    const struct pf_source_library *end = libraries + sizeof libraries / sizeof *libraries;
    for (const struct pf_source_library *each = previous ? previous + 1 : libraries; each < end;
         each++)
        if (is_needed(each, spec))
            return each;
    return NULL;
}
