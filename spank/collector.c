/*
 * Runs as root, in slurmstepd, when the node's last task has ended. It touches no file: a child
 * drops to the user first. srun waits for this hook, and a hook that blocks drains the node, so the
 * wait has a deadline.
 */
#include "plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A collector that misses the deadline goes on for this long, where Slurm lets it. */
enum { COLLECTOR_LIFE_S = 300 };
/* The longest that a job is kept for its epilogue. */
enum { EPILOGUE_S = 10 };

/* How the answer starts for a step that can never be delivered. */
#define SET_ASIDE "not stored:"

struct launch {
    struct groups groups;
    char *environment[5];
    char slurm_conf[PATH_MAX + 16];
    bool is_second;
    unsigned wait_s;
    unsigned epilogue_s; /* or 0. With it, the collector's descriptor 0 is the job's stderr. */
};

static bool is_brief(void) {
    uint64_t started_ns = UINT64_MAX;
    for (const struct task_record *task = step->tasks; task < step->tasks + step->task_count;
         task++)
        if (task->started_ns && task->started_ns < started_ns)
            started_ns = task->started_ns;
    return unix_time_ns() - started_ns < step->config.min_seconds * 1000000000;
}

/* Where Slurm could not open the job's file, the descriptor is slurmstepd's own, and root's. */
static bool has_job_output(void) {
    struct stat file;
    if (fstat(STDIN_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == step->uid)
        return true;
    dup2(STDERR_FILENO, STDIN_FILENO); /* /dev/null */
    return false;
}

/* As the user, in the step's folder. It returns only on a failure. */
static void become_collector(const struct launch *launch, int place) {
    char numbers[5][24];
    const uint64_t values[] = {(uint64_t)place, step->config.collectors, step->config.collector_mb,
                               launch->wait_s, has_job_output() ? launch->epilogue_s : 0};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        snprintf(numbers[i], sizeof *numbers, "%llu", (unsigned long long)values[i]);
    char *argv[] = {step->config.python, "-I",       "-m",       "perflow.collect",
                    step->folder,        numbers[0], numbers[1], numbers[2],
                    numbers[3],          numbers[4], NULL};
    if (policy_is_stopped(&step->config))
        dprintf(STDOUT_FILENO, "the site has turned profiling off.");
    else if (place < 0)
        dprintf(STDOUT_FILENO, "the node has too many collectors. Is the store hung?");
    else if (execve(argv[0], argv, launch->environment) != 0)
        dprintf(STDOUT_FILENO, "cannot run the collector with %s: %m.", step->config.python);
}

static void execute(void *data) {
    const struct launch *launch = data;
    const bool is_kept = step_is_profiled(step);
    step->may_lose_collector = is_kept && pid_namespace() != step->pid_namespace;
    if (is_kept)
        leave_slurmstepd();
    umask(027);
    if (!launch->is_second)
        spool_tally(&step->config, step->outcome);
    const int place = spool_take_place(&step->config);
    if (!become_user(launch->groups)) {
        dprintf(STDOUT_FILENO, "cannot become the job's user: %m.");
    } else if (!is_kept && !folder_is_kept()) {
        folder_remove();
        answer_done();
    } else if (chdir(step->folder) != 0) {
        dprintf(STDOUT_FILENO, "cannot enter its folder: %m.");
    } else {
        if (!launch->is_second)
            folder_end();
        become_collector(launch, place);
    }
}

/* Nothing of the job's environment: PYTHONPATH or LD_PRELOAD there would break the collector. */
static void prepare(spank_t spank, struct launch *launch) {
    *launch = (struct launch){.groups = job_groups(spank),
                              .environment = {"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8"}};
    if (getenv("SLURM_CONF")) {
        snprintf(launch->slurm_conf, sizeof launch->slurm_conf, "SLURM_CONF=%s",
                 getenv("SLURM_CONF"));
        launch->environment[2] = launch->slurm_conf;
    }
}

/* The collector answers DONE or a reason. Returns the reason, or NULL. */
static const char *start_and_await(struct launch *launch, char text[PF_MESSAGE_MAX]) {
    const unsigned seconds = (unsigned)step->config.collect_seconds;
    if (step->config.epilogue && pf_same(step->name, "batch"))
        launch->epilogue_s = seconds < EPILOGUE_S ? seconds : EPILOGUE_S;
    const unsigned unasked_s = launch->epilogue_s ? EPILOGUE_S : DEADLINE_S;
    launch->wait_s = step->is_asked || seconds < unasked_s ? seconds : unasked_s;
    /* Slurm has made the job's stderr ours. */
    const int output = launch->epilogue_s ? STDERR_FILENO : -1;
    if (!run_apart(execute, launch, output, launch->wait_s, COLLECTOR_LIFE_S, text))
        return "collection is taking longer than the site allows a step to wait.";
    if (pf_same(text, DONE))
        return NULL;
    return *text ? text : "the collector ended without an answer.";
}

void collector_run(spank_t spank) {
    observer_end();
    if (step->preparation != PREPARED) {
        slurm_info("perflow: step %u.%s ran unprofiled: %s", step->job, step->name, step->problem);
        step->outcome = step->outcome == OUTCOME_SPOOL_FULL ? OUTCOME_SPOOL_FULL : OUTCOME_FAILED;
    } else if (!step->is_asked && is_brief()) {
        step->outcome = OUTCOME_BRIEF;
    }
    struct launch launch;
    prepare(spank, &launch);
    char text[PF_MESSAGE_MAX];
    const char *problem = start_and_await(&launch, text);
    /* An error also goes to the job's output. */
    void (*say)(const char *, ...) = step->is_asked ? slurm_error : slurm_info;
    if (problem && pf_after(problem, SET_ASIDE))
        say("perflow: the profile of step %u.%s is %s", step->job, step->name, problem);
    else if (problem && step->preparation == PREPARED)
        say("perflow: the profile of step %u.%s is not in the store yet: %s It stays in %s "
            "until it is delivered, at the latest by `perflow collect` on that node.",
            step->job, step->name, problem, step->folder);
}

/*
 * With contain_spank and namespace/linux, a task's hooks run in the job's pid namespace, whose
 * processes die with the job. slurmstepd's last hook is outside it, and starts a second collector.
 * That waits for the first, and takes over if it is killed.
 */
void collector_outlive_job(spank_t spank) {
    struct launch launch;
    char text[PF_MESSAGE_MAX];
    if (!step || !step->may_lose_collector)
        return;
    prepare(spank, &launch);
    launch.is_second = true;
    run_apart(execute, &launch, -1, 0, COLLECTOR_LIFE_S, text);
}
