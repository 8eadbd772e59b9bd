#include "sources/mpi/source.h"

#include "process/sources.h"
#include "process/ticks.h"
#include "sources/mpi/records.h"

struct pf_mpi_recording pf_mpi_recording;

static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    if (spec->switches[PF_NOMPI])
        return false;
    plan->needs[PF_SECTION_MPI_ROW] =
        (struct pf_section_need){sizeof(struct pf_mpi_row), .fraction = 16};
    plan->needs[PF_SECTION_MPI_SIZES] =
        (struct pf_section_need){sizeof(struct pf_mpi_sizes), .fraction = 128};
    if (spec->switches[PF_WAITS]) {
        plan->needs[PF_SECTION_MPI_EVENT] =
            (struct pf_section_need){sizeof(struct pf_mpi_event), .fraction = 2, .is_stream = true};
        plan->needs[PF_SECTION_MPI_WINDOWS] =
            (struct pf_section_need){sizeof(struct pf_mpi_windows), .fraction = 1 << 20};
    }
    return true;
}

static void start(const struct pf_spec *spec) {
    pf_mpi_recording = (struct pf_mpi_recording){true, spec->switches[PF_WAITS]};
    if (pf_mpi_recording.waits)
        pf_ticks_use_nanoseconds();
}

static void stop(void) {
    pf_mpi_recording = (struct pf_mpi_recording){0};
}

static void in_child(bool is_profiled) {
    (void)is_profiled;
    stop(); /* MPI belongs to the parent */
}

const struct pf_source pf_mpi_source = {
    .plan = plan_sections, .start = start, .stop = stop, .in_child = in_child};
