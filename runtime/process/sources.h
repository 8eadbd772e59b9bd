/*
 * A source of data, such as MPI or the heap, as the layers below it see it. Each folder of sources/
 * defines one, named pf_NAME_source. Only `plan` is required.
 */
#pragma once

#include "base/system.h"
#include "grammar/spec.h"
#include "spool/layout.h"

struct pf_sampler;

struct pf_source {
    /* Returns whether it is on for this SPEC, and if so asks for its sections of the spool. */
    bool (*plan)(const struct pf_spec *spec, struct pf_spool_plan *plan);
    /* The spool is open, and no thread is sampled yet. */
    void (*start)(const struct pf_spec *spec);
    /* The runtime steps aside. From now on the source's wrappers only forward. */
    void (*stop)(void);

    void (*before_fork)(void);
    void (*in_parent)(void);
    /* The child has a new and empty spool, or none if it is not profiled. */
    void (*in_child)(bool is_profiled);

    /* These three are called with the sampler held. `is_forked` is for a thread of the parent's. */
    void (*sampler_start)(struct pf_sampler *sampler);
    void (*sampler_stop)(struct pf_sampler *sampler, bool is_forked);
    /* Runs in the signal handler after each sample. The handler's audit follows it. */
    void (*on_sample)(struct pf_sampler *sampler);

    /* In a thread that has made timed calls, as it ends. */
    void (*thread_end)(void);
};

/* Those that are on, in the order of sources.def, and then NULL. */
extern PF_HIDDEN const struct pf_source *pf_sources[];

void pf_sources_add(const struct pf_source *source);

#define PF_TELL_SOURCES(hook, ...)                                                                 \
    do {                                                                                           \
        for (const struct pf_source *const *source = pf_sources; *source; source++)                \
            if ((*source)->hook)                                                                   \
                (*source)->hook(__VA_ARGS__);                                                      \
    } while (0)
