#include "process/sources.h"
#include "sources/heap/accesses.h"
#include "sources/heap/heap.h"

/* `mem` needs the heap too, since accesses are put down to its blocks. */
static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    if (!spec->switches[PF_HEAP] && !spec->switches[PF_MEM])
        return false;
    plan->needs[PF_SECTION_HEAP_SITE] =
        (struct pf_section_need){sizeof(struct pf_heap_site), .fraction = 8};
    plan->needs[PF_SECTION_HEAP_SHARE] =
        (struct pf_section_need){sizeof(struct pf_heap_share), .fraction = 16};
    if (spec->switches[PF_MEM])
        plan->needs[PF_SECTION_ACCESS] =
            (struct pf_section_need){sizeof(struct pf_access), .fraction = 4, .is_stream = true};
    return true;
}

static void start(const struct pf_spec *spec) {
    pf_heap_configure(spec->exact_heap ? PF_HEAP_EXACT : PF_HEAP_SAMPLED, spec->switches[PF_MEM]);
    if (spec->switches[PF_MEM])
        pf_accesses_configure();
}

const struct pf_source pf_heap_source = {
    .plan = plan_sections,
    .start = start,
    .stop = pf_heap_stop,
    .before_fork = pf_heap_before_fork,
    .in_parent = pf_heap_in_parent,
    .in_child = pf_heap_in_child,
    .sampler_start = pf_accesses_start,
    .sampler_stop = pf_accesses_stop,
    .on_sample = pf_accesses_drain,
};
