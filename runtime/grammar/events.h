/* The names of events, and what each means to perf_event_open. */
#pragma once

#include "base/text.h"

enum { PF_EVENT_NAME_MAX = 128, PF_MAX_EVENTS = 8 };

enum pf_event_kind {
    PF_EVENT_PERF,   /* `type` and `config` are its encoding */
    PF_EVENT_NATIVE, /* libpfm4 encodes its name */
    PF_EVENT_PRESET, /* presets.def encodes `preset`, for the CPUs that have it */
};

struct pf_event {
    char name[PF_EVENT_NAME_MAX]; /* one spelling for all aliases, as the store shows it */
    enum pf_event_kind kind;
    uint32_t type;
    uint64_t config;
    const char *preset; /* without "PAPI_"; empty for one that no CPU has */
};

struct pf_known_event {
    const char *name;
    const char *papi;    /* without "PAPI_" */
    const char *aliases; /* separated by spaces */
    enum pf_event_kind kind;
    uint32_t type;
    uint64_t config;
    const char *meaning;
};

extern const struct pf_known_event pf_known_events[];
extern const size_t pf_known_event_count;

/* Fills `event` from any of its names, or from a raw code such as r01c2. */
bool pf_event_find(const char *name, struct pf_event *event);

/* Offers every name as a correction. */
void pf_event_suggest(struct pf_nearest *nearest);
