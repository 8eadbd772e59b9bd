/* The step's cgroups, where Slurm gives it any. Both versions are read. */
#include "observer.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static struct held_file memory, freezer;
static char step_path[PATH_MAX]; /* in any hierarchy, with a slash at its end */
static bool is_unified;

static void hold(struct held_file *file, const char *hierarchy, const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s%s", hierarchy, step_path, name);
    if (!file->fd && !proc_read(file, AT_FDCWD, 0, path))
        proc_release(file);
}

/* Each line is ID:CONTROLLERS:PATH, where a step's path is .../JOB/step_N[/...] */
void cgroup_find(const struct process *task) {
    const char *text = step_path[0] ? NULL : proc_read(NULL, task->folder, 0, "cgroup");
    const char *step = text ? strstr(text, "/step_") : NULL;
    if (!step)
        return;
    const char *start = step;
    while (start > text && start[-1] != ':')
        start--;
    is_unified = start - text >= 2 && start[-2] == ':';
    snprintf(step_path, sizeof step_path, "%.*s/",
             (int)(step - start) + 1 + (int)strcspn(step + 1, "/\n"), start);
    /* In version 2, `user` has the tasks without slurmstepd. */
    hold(&memory, is_unified ? "" : "memory", is_unified ? "user/memory.stat" : "memory.stat");
    hold(&freezer, is_unified ? "" : "freezer",
         is_unified ? "user/cgroup.events" : "freezer.state");
}

bool cgroup_holds(int folder) {
    const char *text = step_path[0] ? proc_read(NULL, folder, 0, "cgroup") : NULL;
    const char *found = text ? memmem(text, proc_length(), step_path, strlen(step_path) - 1) : NULL;
    const char *rest = found ? found + strlen(step_path) - 1 : "";
    return (*rest == '/' || *rest == '\n') && !pf_after(rest, "/slurm");
}

bool cgroup_memory(uint64_t *bytes) {
    const char *text = memory.fd ? proc_read(&memory, -1, 0, "") : NULL;
    if (text && is_unified) /* its first line is that of anonymous memory */
        *bytes = proc_field(text, "anon ") + proc_field(text, "\nshmem ");
    else if (text)
        *bytes = proc_field(text, "\ntotal_rss ") + proc_field(text, "\ntotal_shmem ");
    return text;
}

bool cgroup_is_frozen(void) {
    const char *text = freezer.fd ? proc_read(&freezer, -1, 0, "") : NULL;
    return text && (strstr(text, "frozen 1") || strstr(text, "FROZEN"));
}
