/* Runs as the user, in each task just before its exec. */
#include "plugin.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PRELOAD_MAX = 128 * 1024 }; /* the kernel's limit for one variable */

static const char io_library[] = "libperflow_io.so";

/* Keeps the user's own preloads. A step inside a profiled batch script inherits ours. */
static void set_preload(spank_t spank, const char *runtime) {
    static char inherited[PRELOAD_MAX];
    static char preload[PRELOAD_MAX + 2 * PATH_MAX + 32];
    if (spank_getenv(spank, "LD_PRELOAD", inherited, sizeof inherited))
        inherited[0] = '\0';
    size_t used = 0;
    char *rest = NULL;
    for (char *entry = strtok_r(inherited, ": ", &rest); entry; entry = strtok_r(NULL, ": ", &rest))
        if (!strstr(entry, "libperflow_mpi_sampler.so") && !strstr(entry, io_library))
            used += (size_t)snprintf(preload + used, sizeof preload - used, "%s%s", used ? ":" : "",
                                     entry);
    if (runtime)
        used += (size_t)snprintf(preload + used, sizeof preload - used, "%s%s", used ? ":" : "",
                                 runtime);
    if (runtime && step->wraps_io && strrchr(runtime, '/')) {
        char path[PATH_MAX + sizeof io_library];
        snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(runtime, '/') - runtime), runtime,
                 io_library);
        if (access(path, R_OK) == 0) /* or the loader would complain in the job's output */
            used += (size_t)snprintf(preload + used, sizeof preload - used, ":%s", path);
    }
    if (used)
        spank_setenv(spank, "LD_PRELOAD", preload, 1);
    else
        spank_unsetenv(spank, "LD_PRELOAD");
}

static void leave_unprofiled(spank_t spank, int index, const char *problem) {
    char folder[PATH_MAX];
    if (!spank_getenv(spank, "PERFLOW_SPOOL_DIR", folder, sizeof folder) &&
        (option_text() || step)) {
        set_preload(spank, NULL);
        spank_unsetenv(spank, "PERFLOW_SPOOL_DIR");
    }
    if (*problem && index == 0)
        slurm_error("perflow: %s The step runs unprofiled.", problem);
}

static bool make_folder(spank_t spank, int index) {
    mode_t mask = umask(077);
    bool made =
        (mkdir(step->folder, 0700) == 0 || errno == EEXIST) && (index > 0 || facts_write(spank));
    umask(mask);
    return made;
}

void task_begin(spank_t spank) {
    int index = 0;
    spank_get_item(spank, S_TASK_ID, &index);
    if (!step || (uint32_t)index >= step->task_count) {
        leave_unprofiled(spank, index, step_problem);
        return;
    }
    bool has_runtime = access(step->config.runtime, R_OK) == 0;
    if (!has_runtime || !make_folder(spank, index)) {
        char problem[PF_MESSAGE_MAX];
        snprintf(problem, sizeof problem, "cannot use %.300s: %s. Tell your administrator.",
                 has_runtime ? step->folder : step->config.runtime, strerror(errno));
        leave_unprofiled(spank, index, problem);
        return;
    }
    char kib[24];
    snprintf(kib, sizeof kib, "%llu", (unsigned long long)step->config.spool_mb * 1024);
    spank_setenv(spank, "PERFLOW_SPOOL_KB", kib, 1);
    spank_setenv(spank, "PERFLOW_SPOOL_DIR", step->folder, 1);
    /* MPICH's mpirun gives its ranks its own variables, so they need ours under a name it lacks. */
    char launch[256];
    if (!spank_getenv(spank, "PERFLOW_LAUNCH", launch, sizeof launch))
        spank_setenv(spank, "PERFLOW_LAUNCH_SPOOL_DIR", step->folder, 1);
    spank_setenv(spank, "PERFLOW_SPEC", step->spec, 1);
    if (strcmp(step->config.keep_environment, PF_DEFAULT_KEPT_ENVIRONMENT) != 0)
        spank_setenv(spank, "PERFLOW_KEEP_ENVIRONMENT", step->config.keep_environment, 1);
    set_preload(spank, step->config.runtime);
    step->tasks[index].started_ns = unix_time_ns();
}
