/* SPEC: the comma-separated list after --perflow= and `perflow run -e`. */
#pragma once

#include "grammar/events.h"

enum {
    PF_SPEC_MAX = 2048,
    PF_TAG_MAX = 256,
    PF_DEFAULT_HZ = 1000,
    PF_MAX_HZ = 10000,
};

/* The items that stand alone. */
enum pf_switch {
#define SWITCH(name, word) PF_##name,
#define SOURCE(name, ...)
#include "sources.def"
    PF_SWITCH_COUNT
};
extern const char *const pf_switch_names[PF_SWITCH_COUNT];

struct pf_spec {
    struct pf_event events[PF_MAX_EVENTS];
    unsigned event_count;
    unsigned hz;
    bool frame_pointers;
    bool exact_heap;
    bool switches[PF_SWITCH_COUNT];
    char tag[PF_TAG_MAX + 1];
};

/*
 * Parses `text`, where NULL and "" mean the defaults. `frequency` is PERFLOW_SAMPLING_FREQ or NULL.
 * On failure `error` names the cause and the remedy, quoting the SPEC after `origin`.
 */
bool pf_spec_parse(const char *text, const char *frequency, const char *origin,
                   struct pf_spec *spec, char error[PF_MESSAGE_MAX]);

/* The first of its items that only the preloaded runtime can do, or NULL. */
const char *pf_spec_needs_runtime(const struct pf_spec *spec);
