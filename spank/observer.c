/*
 * Runs as root, in slurmstepd. It starts the observer as the job's user and outside the step's
 * processes and cgroups: the job never meets it as a child, does not pay for its memory, and is
 * suspended and cancelled without it. Nothing here waits for it.
 */
#include "plugin.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    VARIABLES = 7,
    LONGEST_VARIABLE = PATH_MAX + 32,
    PREPARING_MS = 1000 * (DEADLINE_S + 1),
    SLURM_FDS = 24,
    SLURM_FDS_PER_TASK = 8,
};

struct launch {
    struct groups groups;
    char frequency[32];
    struct gpu_variables gpus;
};

/* It is beside the runtime. */
char *observer_path(void) {
    static char path[PATH_MAX + 32];
    const char *runtime = step->config.runtime;
    snprintf(path, sizeof path, "%.*s/perflow-observer", (int)(strrchr(runtime, '/') - runtime),
             runtime);
    return path;
}

/*
 * Slurm hands a task some descriptors of its own, such as PMI_FD. They are to keep their numbers,
 * so ours go just above all that it will open. No higher: a process with threads waits 10 ms or
 * more for the kernel to grow its table of descriptors.
 */
static void move_out_of_the_way(int *fd) {
    const long above = SLURM_FDS + SLURM_FDS_PER_TASK * (long)step->task_count;
    const long highest = sysconf(_SC_OPEN_MAX) - 8;
    const int moved = fcntl(*fd, F_DUPFD_CLOEXEC, above < highest ? above : highest);
    if (moved >= 0) {
        close(*fd);
        *fd = moved;
    }
}

/* Later hooks may run in a copy of slurmstepd, so the pipes are made by the first. */
void observer_prepare(void) {
    if (pipe2(step->wake, O_CLOEXEC | O_NONBLOCK) != 0 || pipe2(step->lifeline, O_CLOEXEC) != 0)
        step->wake[0] = step->wake[1] = -1;
    for (int end = 0; end < 2 && step->wake[0] >= 0; end++) {
        move_out_of_the_way(&step->wake[end]);
        move_out_of_the_way(&step->lifeline[end]);
    }
}

/* The first task makes the folder. */
static bool await_folder(void) {
    for (int ms = 0; ms < PREPARING_MS; ms += 2) {
        const enum preparation state = __atomic_load_n(&step->preparation, __ATOMIC_ACQUIRE);
        if (state == PREPARED || state == NOT_TO_BE_PREPARED)
            return state == PREPARED;
        usleep(2000);
    }
    return false;
}

static char **arguments_of(char *path) {
    char **arguments = (char **)calloc(step->task_count + 3UL, sizeof *arguments);
    if (!arguments)
        return NULL;
    arguments[0] = path;
    arguments[1] = step->folder;
    for (uint32_t i = 0; i < step->task_count; i++)
        if (asprintf(&arguments[i + 2], "%u:%d", step->tasks[i].id, step->tasks[i].pid) < 0)
            arguments[i + 2] = NULL;
    return arguments;
}

static void execute(void *data) {
    struct launch *launch = data;
    const struct pf_config *config = &step->config;
    static char texts[VARIABLES][LONGEST_VARIABLE];
    snprintf(texts[0], LONGEST_VARIABLE, "PERFLOW_SPEC=%s", step->spec);
    snprintf(texts[1], LONGEST_VARIABLE, "PERFLOW_SAMPLING_FREQ=%s", launch->frequency);
    snprintf(texts[2], LONGEST_VARIABLE, "PERFLOW_SPOOL_KB=%llu",
             (unsigned long long)config->spool_mb * 1024);
    snprintf(texts[3], LONGEST_VARIABLE, "PERFLOW_KEEP_ENVIRONMENT=%s", config->keep_environment);
    snprintf(texts[4], LONGEST_VARIABLE, "PERFLOW_STEP_SESSION=%d", step->stepd);
    snprintf(texts[5], LONGEST_VARIABLE, "PERFLOW_LAUNCH=%s", step->launch);
    /* With contain_spank, it sees the job's private /tmp, which is deleted as the job ends. */
    snprintf(texts[6], LONGEST_VARIABLE, "PERFLOW_IN_JOB_MOUNTS=%d",
             mount_namespace() != step->mount_namespace);
    char *environment[VARIABLES + GPU_VARIABLES + 1] = {texts[0], texts[1], texts[2], texts[3],
                                                        texts[4], texts[5], texts[6]};
    leave_slurmstepd();
    umask(077);
    if (!become_user(launch->groups) || chdir("/") != 0 || !await_folder())
        return;
    gpus_add_minors(&launch->gpus);
    for (unsigned i = 0; i < launch->gpus.count; i++)
        environment[VARIABLES + i] = launch->gpus.texts[i];
    alarm(0);
    char **arguments = arguments_of(observer_path());
    if (arguments)
        execve(arguments[0], arguments, environment);
    free((void *)arguments);
}

void observer_start(spank_t spank) {
    struct launch launch = {.groups = job_groups(spank)};
    if (spank_getenv(spank, "PERFLOW_SAMPLING_FREQ", launch.frequency, sizeof launch.frequency))
        launch.frequency[0] = '\0';
    gpus_describe(spank, &launch.gpus);
    if (step->wake[0] >= 0)
        start_apart(execute, &launch, step->wake[0], step->lifeline[0], 2 * DEADLINE_S);
    usage_of_reaped(&step->reaped);
}

/* slurmstepd holds the reading end too, so this raises no SIGPIPE. */
void observer_end(void) {
    if (step->wake[1] >= 0 && write(step->wake[1], "", 1) < 0)
        slurm_info("perflow: cannot tell the observer that the step has ended.");
}
