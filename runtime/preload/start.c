/* The runtime's start. It is the only place that names the sources. */
#include "base/environment.h"
#include "base/libc.h"
#include "base/memory.h"
#include "base/real_libc.h"
#include "calls/forwarding.h"
#include "calls/optional_symbols.h"
#include "calls/timing.h"
#include "grammar/config.h"
#include "limits/requests.h"
#include "limits/seccomp.h"
#include "limits/step_aside.h"
#include "preload/exec.h"
#include "preload/lifecycle.h"
#include "preload/threads.h"
#include "process/facts.h"
#include "process/modules.h"
#include "process/output.h"
#include "process/sources.h"
#include "process/state.h"
#include "sampling/kernel_time.h"
#include "signals/actions.h"
#include "signals/restart.h"
#include "sources/mpi/source.h"
#include "sources/probes/group.h"
#include "sources/probes/plan.h"
#include "sources/probes/probes.h"
#include "spool/spool.h"
#include "spool/step.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#define SWITCH(name, word)
#define SOURCE(name, ...) extern const struct pf_source pf_##name##_source;
#include "sources.def"

static const struct pf_source *const all_sources[] = {
#define SWITCH(name, word)
#define SOURCE(name, ...) &pf_##name##_source,
#include "sources.def"
};

static const struct pf_probe_plan *probes; /* of an instrumented program */

/* Only someone who preloads by hand is told: under the plugin, the job's output is not ours. */
static void complain(const char *what, const char *detail) {
    if (!pf_getenv("PERFLOW_SPOOL_DIR"))
        pf_print(STDERR_FILENO, "perflow: %s%s The program runs unprofiled.\n", what, detail);
}

/* An instrumented program that nobody profiles stores its own run. */
static bool is_on_its_own(void) {
    return probes && !pf_getenv("PERFLOW_LAUNCH_SPOOL_DIR") && !pf_getenv("PERFLOW_SPOOL_DIR") &&
           !pf_getenv("PERFLOW_OUTPUT_DIR");
}

static void choose_sources(const struct pf_spec *spec, struct pf_spool_plan *plan) {
    for (size_t i = 0; i < sizeof all_sources / sizeof *all_sources; i++) {
        const struct pf_source *source = all_sources[i];
        /* `perflow instrument` records OpenMP only on request. */
        const bool is_declined = source == &pf_openmp_source && is_on_its_own() && !probes->openmp;
        if (!is_declined && source->plan(spec, plan))
            pf_sources_add(source);
    }
}

static bool open_spool(const char *folder, const struct pf_spec *spec) {
    struct pf_spool_plan plan = {pf_plan.columns, .may_be_brief = pf_step_is_automatic()};
    choose_sources(spec, &plan);
    const int kib = pf_getenv_number((const char *const[]){"PERFLOW_SPOOL_KB", NULL});
    const uint64_t bytes = (uint64_t)(kib > 0 ? kib : PF_DEFAULT_SPOOL_MB * 1024) * 1024;
    if (folder && pf_spool_open(folder, bytes, &plan))
        return true;
    char error[PF_MESSAGE_MAX];
    snprintf(error, sizeof error, "cannot write to %.300s. Set %s", folder ? folder : "the spool",
             is_on_its_own() ? "TMPDIR" : "PERFLOW_OUTPUT_DIR");
    complain(error, " to a folder with room, and check `ulimit -f`.");
    return false;
}

static void start(bool is_under_valgrind) {
    static struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    probes = pf_probes_load();
    const bool on_its_own = is_on_its_own();
    const char *text = pf_getenv("PERFLOW_SPEC");
    text = !text && on_its_own ? pf_probe_plan_at(probes, probes->spec) : text;
    if (!pf_spec_parse(text, pf_getenv("PERFLOW_SAMPLING_FREQ"), "PERFLOW_SPEC=", &spec, error)) {
        complain(error, "");
        return;
    }
    if (spec.switches[PF_OFF] || (!probes && pf_preloaded_without_settings()))
        return;
    const char *folder = on_its_own ? pf_group_join(text) : pf_output_folder();
    if (!on_its_own && !pf_step_admits(folder, &spec))
        return;
    pf_plan_make(&spec, pf_step_is_automatic());
    if (!open_spool(folder, &spec))
        return;
    pf_become_own_process();
    pf_own_address_space.follows_frame_pointers = spec.frame_pointers;
    pf_own_address_space.loader = pf_auxv(AT_BASE);
    pf_facts_record(&spec, text);
    pf_plan_record(&spec);
    pf_modules_refresh(0);
    if (probes || pf_spool_process()->flags & PF_PROCESS_MPIRUN ||
        pf_pid() == pf_getenv_number((const char *const[]){"SLURM_TASK_PID", NULL}))
        pf_keep_process(true);
    if (!pf_follow_process(probes) || !pf_actions_install())
        return;
    if (pf_plan.columns && !pf_restart_is_reliable())
        pf_plan_forbid_overflow();
    if (pf_is_interpreter())
        pf_requests_redirect_libc();
    PF_TELL_SOURCES(start, &spec);
    pf_set_sampling(true);
    /* Valgrind has signal frames of its own, and it would be Valgrind that is sampled. */
    if (is_under_valgrind) {
        pf_hide_unused_wrappers(PF_MPI_UNRECORDED);
        pf_step_aside(PF_PROCESS_VALGRIND);
        return;
    }
    pf_kernel_time_begin();
    pf_threads_begin();
    pf_ticks_begin();
    if (!pf_timing_begin())
        return;
    pf_records_calls = true;
    if (probes) {
        pf_step_keep(folder);
        pf_probes_begin();
    }
}

static enum pf_mpi_use mpi_use(void) {
    if (!pf_mpi_recording.calls)
        return PF_MPI_UNRECORDED;
    return pf_may_load_mpi(pf_step_is_automatic()) ? PF_MPI_EXPECTED : PF_MPI_IF_LINKED;
}

__attribute__((constructor)) void pf_start(void) {
    static bool started;
    if (PF_LOAD(started) || !PF_TRY_LOCK(started))
        return;
    int saved = errno;
    pf_real_libc();
    const bool is_under_valgrind = strstr(pf_getenv("LD_PRELOAD") ?: "", "/vgpreload_core");
    if (is_under_valgrind)
        pf_memory_stop_probing();
    pf_routes_begin();
    pf_preload_begin();
    pf_clock_find_vdso();
    const bool is_admitted = pf_seccomp_admits();
    /* A setuid program must not write where its caller says. */
    if (is_admitted && !pf_auxv(AT_SECURE))
        start(is_under_valgrind);
    pf_preload_leave_if_launcher();
    pf_hide_unused_wrappers(mpi_use());
    if (!is_admitted)
        PF_STORE(pf_has_stepped_aside, true);
    errno = saved;
}
