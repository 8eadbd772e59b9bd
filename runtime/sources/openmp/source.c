#include "process/sources.h"
#include "sources/openmp/records.h"
#include "sources/openmp/regions.h"

bool pf_records_openmp;

static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    (void)spec;
    plan->needs[PF_SECTION_PARALLEL] =
        (struct pf_section_need){sizeof(struct pf_parallel), .fraction = 32};
    return true;
}

static void start(const struct pf_spec *spec) {
    (void)spec;
    pf_records_openmp = true;
}

static void stop(void) {
    pf_records_openmp = false;
}

static void in_child(bool is_profiled) {
    pf_records_openmp &= is_profiled;
}

const struct pf_source pf_openmp_source = {
    .plan = plan_sections, .start = start, .stop = stop, .in_child = in_child};
