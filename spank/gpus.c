/*
 * Runs as root, and in each task as the user. It tells the observer which GPUs Slurm gave the step.
 * The observer is outside the step's cgroups and sees all of the node's, so the job's own
 * CUDA_VISIBLE_DEVICES would mislead it.
 */
#include "plugin.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LIST_MAX = 4096, MINORS = 64, TASKS_START_MS = 500 };

/* Their places among all of the node's. A step inherits its job's variable, and has its own. */
static bool read_given(spank_t spank, char list[LIST_MAX]) {
    const bool is_script = pf_same(step->name, "batch") || pf_same(step->name, "interactive");
    return !spank_getenv(spank, is_script ? "SLURM_JOB_GPUS" : "SLURM_STEP_GPUS", list, LIST_MAX) &&
           *list;
}

void gpus_note_devices(spank_t spank) {
    char list[LIST_MAX];
    const bool has_gpus = read_given(spank, list);
    for (int minor = 0; has_gpus && minor < MINORS; minor++) {
        char path[32];
        snprintf(path, sizeof path, "/dev/nvidia%d", minor);
        if (access(path, R_OK) == 0)
            __atomic_fetch_or(&step->gpu_minors, UINT64_C(1) << minor, __ATOMIC_ACQ_REL);
        else if (errno == EPERM)
            __atomic_store_n(&step->are_gpus_confined, true, __ATOMIC_RELEASE);
    }
    __atomic_add_fetch(&step->begun_count, 1, __ATOMIC_ACQ_REL);
}

/* Slurm lists the same GPUs for the vendor's library, and names a MIG instance there by its UUID.
 */
static void merge(const char *given, const char *visible, char *merged, size_t size) {
    for (size_t used = 0; *given && used < size;) {
        const bool is_uuid = pf_after(visible, "MIG-") || pf_after(visible, "GPU-");
        const char *entry = is_uuid ? visible : given;
        used += (size_t)snprintf(merged + used, size - used, "%s%.*s", used ? "," : "",
                                 (int)strcspn(entry, ","), entry);
        given += strcspn(given, ",");
        given += *given != '\0';
        visible += strcspn(visible, ",");
        visible += *visible != '\0';
    }
}

void gpus_describe(spank_t spank, struct gpu_variables *variables) {
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"};
    char given[LIST_MAX];
    char visible[2][LIST_MAX];
    if (!read_given(spank, given))
        return;
    for (int vendor = 0; vendor < 2; vendor++)
        if (spank_getenv(spank, names[vendor], visible[vendor], LIST_MAX))
            visible[vendor][0] = '\0';
    for (int vendor = 0; vendor < 2; vendor++) {
        char merged[LIST_MAX] = "";
        if (visible[vendor][0] || !visible[!vendor][0])
            merge(given, visible[vendor], merged, sizeof merged);
        snprintf(variables->texts[vendor], sizeof *variables->texts, "%s=%s", names[vendor],
                 merged);
    }
    /* The site's own, for a driver in an unusual place. The job's would let its code out of Slurm.
     */
    snprintf(variables->texts[2], sizeof *variables->texts, "LD_LIBRARY_PATH=%s",
             getenv("LD_LIBRARY_PATH") ?: "");
    variables->count = 3;
}

void gpus_add_minors(struct gpu_variables *variables) {
    for (int ms = 0; variables->count && ms < TASKS_START_MS; ms += 2) {
        if (__atomic_load_n(&step->begun_count, __ATOMIC_ACQUIRE) < step->task_count) {
            usleep(2000);
            continue;
        }
        if (step->are_gpus_confined)
            snprintf(variables->texts[variables->count++], sizeof *variables->texts,
                     "PERFLOW_GPU_MINORS=%" PRIx64, step->gpu_minors);
        return;
    }
}
