#include "sources/io/source.h"

#include "process/sources.h"
#include "sources/io/files.h"

struct pf_io_recording pf_io_recording;

static struct pf_io_recording asked_by(const struct pf_spec *spec) {
    const bool *on = spec->switches;
    return (struct pf_io_recording){on[PF_IO], on[PF_WAITS] && !on[PF_NOMPI]};
}

static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    const struct pf_io_recording asked = asked_by(spec);
    if (asked.files)
        plan->needs[PF_SECTION_FILE] =
            (struct pf_section_need){sizeof(struct pf_file), .fraction = 16};
    if (asked.pauses)
        plan->needs[PF_SECTION_PAUSE] =
            (struct pf_section_need){sizeof(struct pf_pause), .fraction = 64};
    return asked.files || asked.pauses;
}

static void start(const struct pf_spec *spec) {
    pf_io_recording = asked_by(spec);
}

static void stop(void) {
    pf_io_recording = (struct pf_io_recording){0};
}

static void in_child(bool is_profiled) {
    pf_io_recording.files &= is_profiled;
    pf_io_recording.pauses = false; /* they explain MPI's waits, and MPI belongs to the parent */
    pf_files_after_fork();
}

const struct pf_source pf_io_source = {
    .plan = plan_sections, .start = start, .stop = stop, .in_child = in_child};
