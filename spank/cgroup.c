/*
 * Runs as root, in the collector or observer before it drops to the user. Inside the step's cgroup
 * it would count against the job's memory, and its death would be reported as the job's own OOM
 * kill. It would also see the GPUs by other numbers than the node has for them.
 */
#include "plugin.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void join(const char *hierarchy, const char *cgroup, const char *child) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s%s/cgroup.procs", hierarchy, cgroup, child);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    dprintf(fd, "0");
    close(fd);
}

/*
 * ID:CONTROLLERS:PATH, where a step's path is .../JOB/step_N[/...]. Under version 1, slurmstepd is
 * in the job's own freezer, and Slurm cannot remove a cgroup that still holds a process.
 */
static void leave(char *line) {
    char *controllers = strchr(line, ':');
    char *path = controllers ? strchr(++controllers, ':') : NULL;
    if (!path)
        return;
    *path++ = '\0';
    char *step_part = strstr(path, "/step_");
    if (*controllers && !pf_after(controllers, "name=") && (step_part || strstr(path, "/job_"))) {
        join(controllers, "", "");
    } else if (!*controllers && step_part) {
        *step_part = '\0';
        char *job_part = strrchr(path, '/');
        if (job_part) {
            *job_part = '\0';
            join("", path, "/system"); /* version 2: where each slurmstepd starts */
        }
    }
}

void cgroup_leave_step(void) {
    char text[2 * PATH_MAX];
    int fd = open("/proc/self/cgroup", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length < 0 ? 0 : length] = '\0';
    /* Leaving a cpuset would let it run on other jobs' CPUs. */
    cpu_set_t cpus;
    const bool has_cpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0;
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        leave(line);
    if (has_cpus)
        sched_setaffinity(0, sizeof cpus, &cpus);
}
