/*
 * Runs as root, in slurmstepd, as the node's tasks end. It touches no file: a child drops to the
 * user first. srun waits for the last task's hook, and a hook that blocks drains the node, so the
 * wait has a deadline.
 */
#include "plugin.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A collector that misses the deadline goes on for this long, where Slurm lets it. */
enum { COLLECTOR_LIFE_S = 300 };
/* The longest that a job is kept for its epilogue. */
enum { EPILOGUE_S = 10 };
/* A collector that starts early waits this long for the last task, and then exits. */
#define EARLY_S "2"

/* How the answer starts for a step that can never be delivered. */
#define SET_ASIDE "not stored:"

/* The answer of a process that has handed its work to the collector that started early. */
#define HANDED_OVER "handed over"
/* The answer of an early collector that has stopped waiting, and has collected nothing. */
#define GAVE_UP "gave up"

/* Only the one that the last task's hook starts marks the step as ended. */
enum start { AT_FIRST_EXIT, AT_LAST_EXIT, AS_A_REPLACEMENT };

struct launch {
    struct groups groups;
    char *environment[5];
    char slurm_conf[PATH_MAX + 16];
    enum start start;
    unsigned wait_s;
    unsigned epilogue_s; /* or 0. With it, the collector's descriptor 0 is the job's stderr. */
};

/*
 * Our ends of two pipes to a collector that started early. A byte in the first tells it to collect.
 * A socket would let its user pass us a descriptor whose closing blocks.
 */
static struct {
    int signal, answer;
} early = {-1, -1};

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
    const bool is_early = launch->start == AT_FIRST_EXIT;
    const unsigned epilogue_s = !is_early && has_job_output() ? launch->epilogue_s : 0;
    char numbers[5][24];
    const uint64_t values[] = {(uint64_t)place, step->config.collectors, step->config.collector_mb,
                               launch->wait_s, epilogue_s};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        snprintf(numbers[i], sizeof *numbers, "%llu", (unsigned long long)values[i]);
    char *early_s = is_early ? EARLY_S : NULL;
    char *argv[] = {step->config.python, "-I",       "-m",       "perflow.collect",
                    step->folder,        numbers[0], numbers[1], numbers[2],
                    numbers[3],          numbers[4], early_s,    NULL};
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
    if (launch->start == AT_LAST_EXIT)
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
        if (launch->start == AT_LAST_EXIT)
            folder_end();
        /* The byte is refused once that collector has closed its end of the pipe. */
        if (early.signal >= 0 && write(STDIN_FILENO, "", 1) == 1)
            dprintf(STDOUT_FILENO, HANDED_OVER "\n");
        else
            become_collector(launch, place);
    }
}

/* Nothing of the job's environment: PYTHONPATH or LD_PRELOAD there would break the collector. */
static void prepare(spank_t spank, struct launch *launch, enum start start) {
    *launch = (struct launch){.groups = job_groups(spank),
                              .environment = {"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8"},
                              .start = start};
    if (getenv("SLURM_CONF")) {
        snprintf(launch->slurm_conf, sizeof launch->slurm_conf, "SLURM_CONF=%s",
                 getenv("SLURM_CONF"));
        launch->environment[2] = launch->slurm_conf;
    }
}

/*
 * Slurm sleeps for 0.1 s after the first task's exit, before it looks for the others. That is time
 * enough for Python to load its libraries. A hook that runs in a copy of slurmstepd could not keep
 * the pipes for the next.
 */
void collector_start_early(spank_t spank) {
    int signal[2];
    int answer[2];
    if (!step->is_asked || step->preparation != PREPARED || getpid() != step->stepd ||
        pipe2(signal, O_CLOEXEC) != 0)
        return;
    if (pipe2(answer, O_CLOEXEC) == 0) {
        struct launch launch;
        prepare(spank, &launch, AT_FIRST_EXIT);
        launch.wait_s = (unsigned)step->config.collect_seconds;
        start_apart(execute, &launch, signal[0], answer[1], COLLECTOR_LIFE_S);
        usage_of_reaped(&step->reaped); /* or the next task would be charged with that fork */
        close(answer[1]);
        early.signal = signal[1];
        early.answer = answer[0];
    } else {
        close(signal[1]);
    }
    close(signal[0]);
}

static void forget_early_collector(void) {
    if (early.signal < 0)
        return;
    close(early.signal);
    close(early.answer);
    early.signal = early.answer = -1;
}

/* False if no answer came in time. */
static bool await_collector(struct launch *launch, char text[PF_MESSAGE_MAX]) {
    const int64_t deadline = deadline_in(launch->wait_s);
    /* Slurm has made the job's stderr ours. A script is one task, so it has no early collector. */
    const int input = launch->epilogue_s ? STDERR_FILENO : early.signal;
    if (!run_apart(execute, launch, input, launch->wait_s, COLLECTOR_LIFE_S, text))
        return false;
    if (pf_same(text, HANDED_OVER) && !await_answer(early.answer, deadline, text))
        return false;
    if (!pf_same(text, GAVE_UP))
        return true;
    /* The byte came after that collector had stopped waiting for it, while the pipe was open. */
    forget_early_collector();
    launch->start = AS_A_REPLACEMENT;
    return run_apart(execute, launch, -1, seconds_until(deadline), COLLECTOR_LIFE_S, text);
}

/* The collector answers DONE or a reason. Returns the reason, or NULL. */
static const char *start_and_await(struct launch *launch, char text[PF_MESSAGE_MAX]) {
    const unsigned seconds = (unsigned)step->config.collect_seconds;
    if (step->config.epilogue && pf_same(step->name, "batch"))
        launch->epilogue_s = seconds < EPILOGUE_S ? seconds : EPILOGUE_S;
    const unsigned unasked_s = launch->epilogue_s ? EPILOGUE_S : DEADLINE_S;
    launch->wait_s = step->is_asked || seconds < unasked_s ? seconds : unasked_s;
    if (!await_collector(launch, text))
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
    prepare(spank, &launch, AT_LAST_EXIT);
    char text[PF_MESSAGE_MAX];
    const char *problem = start_and_await(&launch, text);
    forget_early_collector();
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
    prepare(spank, &launch, AS_A_REPLACEMENT);
    run_apart(execute, &launch, -1, 0, COLLECTOR_LIFE_S, text);
}
