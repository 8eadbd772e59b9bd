/* Runs as the user, in each task just before its exec. It only sets variables. */
#include "plugin.h"

#include "limits/inherited.h"

#include <stdio.h>
#include <string.h>

enum { PRELOAD_MAX = 128 * 1024 }; /* the kernel's limit for one variable */

/* Keeps the user's own preloads. A step inside a profiled batch script inherits ours. */
static void set_preload(spank_t spank, const char *ours) {
    static char theirs[PRELOAD_MAX];
    static char preload[sizeof step->first_preload + PRELOAD_MAX + sizeof step->preload];
    if (spank_getenv(spank, "LD_PRELOAD", theirs, PRELOAD_MAX))
        theirs[0] = '\0';
    pf_remove_own_preloads(theirs);
    snprintf(preload, sizeof preload, "%s%s%s%s", *ours ? step->first_preload : "", theirs,
             *theirs && *ours ? ":" : "", ours);
    if (*preload)
        spank_setenv(spank, "LD_PRELOAD", preload, 1);
    else
        spank_unsetenv(spank, "LD_PRELOAD");
}

static void remove_runtime(spank_t spank) {
    char folder[PATH_MAX];
    /* An srun under `perflow run` keeps what that gave it, unless it has an option of its own. */
    if (!spank_getenv(spank, "PERFLOW_SPOOL_DIR", folder, sizeof folder) &&
        (option_text() || step || !strstr(folder, "/run-"))) {
        set_preload(spank, "");
        spank_unsetenv(spank, "PERFLOW_SPOOL_DIR");
    }
}

static void add_runtime(spank_t spank) {
    char kib[24];
    snprintf(kib, sizeof kib, "%llu", (unsigned long long)step->config.spool_mb * 1024);
    spank_setenv(spank, "PERFLOW_SPOOL_KB", kib, 1);
    spank_setenv(spank, "PERFLOW_SPOOL_DIR", step->folder, 1);
    spank_unsetenv(spank, "PERFLOW_SPARE_SPOOL_DIR"); /* that of a `perflow run` around the srun */
    /* MPICH's mpirun gives its ranks its own variables, so they need ours under a name it lacks. */
    char launch[256];
    if (!spank_getenv(spank, "PERFLOW_LAUNCH", launch, sizeof launch))
        spank_setenv(spank, "PERFLOW_LAUNCH_SPOOL_DIR", step->folder, 1);
    char filters[16];
    snprintf(filters, sizeof filters, PF_SECCOMP_FORMAT, pf_seccomp_filters());
    spank_setenv(spank, PF_SECCOMP_VARIABLE, filters, 1);
    spank_setenv(spank, "PERFLOW_SPEC", step->spec, 1);
    if (strcmp(step->config.keep_environment, PF_DEFAULT_KEPT_ENVIRONMENT) != 0)
        spank_setenv(spank, "PERFLOW_KEEP_ENVIRONMENT", step->config.keep_environment, 1);
    else
        spank_unsetenv(spank, "PERFLOW_KEEP_ENVIRONMENT");
    set_preload(spank, step->is_in_container ? "" : step->preload);
}

void task_begin(spank_t spank) {
    int index = 0;
    spank_get_item(spank, S_TASK_ID, &index);
    const bool is_known = step && (uint32_t)index < step->task_count;
    if (is_known) {
        gpus_note_devices(spank);
        folder_prepare(spank);
    }
    const bool is_profiled = is_known && step->preparation == PREPARED;
    /* srun set these two for the plugin, and not for the job. */
    spank_unsetenv(spank, NONCE_VARIABLE);
    spank_unsetenv(spank, LAUNCH_VARIABLE);
    if (is_profiled && step->preloads)
        add_runtime(spank);
    else
        remove_runtime(spank);
    const char *problem = !is_known ? step_problem : step->is_asked ? step->problem : "";
    if (is_profiled)
        step->tasks[index].started_ns = unix_time_ns();
    else if (*problem && index == 0)
        slurm_error("perflow: %s The step runs unprofiled.", problem);
}
