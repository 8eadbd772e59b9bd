/* An example of a source, which notes the CPU of each sample. It runs in a signal handler. */
#include "base/libc.h"
#include "process/sources.h"
#include "sources/example/records.h"
#include "spool/spool.h"

static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    if (!spec->switches[PF_EXAMPLE])
        return false;
    plan->needs[PF_SECTION_VISIT] =
        (struct pf_section_need){sizeof(struct pf_visit), .fraction = 64};
    return true;
}

static void note_cpu(struct pf_sampler *sampler) {
    (void)sampler;
    struct pf_visit *visit = pf_spool_claim(PF_SECTION_VISIT);
    if (visit)
        *visit = (struct pf_visit){.cpu = pf_cpu(), .is_written = 1};
}

const struct pf_source pf_example_source = {.plan = plan_sections, .on_sample = note_cpu};
