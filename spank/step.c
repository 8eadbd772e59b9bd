/* Runs as root, in slurmstepd. It makes the user's folder in the spool, and nothing inside it. */
#include "plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct step *step;
char step_problem[PF_MESSAGE_MAX];

static uint64_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t pid_namespace(void) {
    return inode_of("/proc/self/ns/pid");
}

uint64_t mount_namespace(void) {
    return inode_of("/proc/self/ns/mnt");
}

static const char *config_path(int argc, char **argv) {
    for (int i = 0; i < argc; i++)
        if (pf_after(argv[i], "config="))
            return pf_after(argv[i], "config=");
    return "/etc/perflow/perflow.conf";
}

static bool make_user_folder(struct step *new) {
    int root = spool_open_root(&new->config, new->problem);
    if (root < 0)
        return false;
    char name[16];
    snprintf(name, sizeof name, "%u", new->uid);
    const bool made = (mkdirat(root, name, 0700) == 0 || errno == EEXIST) &&
                      fchownat(root, name, new->uid, (gid_t)-1, AT_SYMLINK_NOFOLLOW) == 0;
    if (!made)
        snprintf(new->problem, sizeof new->problem, "cannot use the spool %.200s: %s.",
                 new->config.spool, strerror(errno));
    close(root);
    return made && snprintf(new->folder, sizeof new->folder, "%s/%u/%u.%s-%d-%llx",
                            new->config.spool, new->uid, new->job, new->name, new->stepd,
                            (unsigned long long)unix_time_ns()) < (int)sizeof new->folder - 64;
}

static bool is_complete(struct step *new) {
    if (new->config.runtime[0] && new->config.python[0])
        return true;
    snprintf(new->problem, sizeof new->problem,
             "perflow.conf must name the runtime and python. `perflow site install` writes both.");
    return false;
}

bool step_is_profiled(const struct step *new) {
    return new->outcome == OUTCOME_REQUESTED || new->outcome == OUTCOME_AUTOMATIC;
}

static void decide(void *data) {
    struct step *new = data;
    if (pf_config_load(new->config_path, &new->config, new->problem))
        new->outcome = policy_decide(new);
    if (step_is_profiled(new) && !(is_complete(new) && make_user_folder(new)))
        new->outcome = OUTCOME_FAILED;
    if (!step_is_profiled(new))
        spool_tally(&new->config, new->outcome);
    answer_done();
}

static bool read_variable(spank_t spank, const char *name, char *value, size_t size) {
    if (!spank_getenv(spank, name, value, (int)size))
        return true;
    value[0] = '\0';
    return false;
}

/* A user can set the variables, and so opt in or out, as the option lets them. */
static bool describe(spank_t spank, struct step *new, uint32_t step_id) {
    if (step_id == SLURM_BATCH_SCRIPT || step_id == SLURM_INTERACTIVE_STEP)
        snprintf(new->name, sizeof new->name,
                 step_id == SLURM_BATCH_SCRIPT ? "batch" : "interactive");
    else
        snprintf(new->name, sizeof new->name, "%u", step_id);
    new->stepd = getpid();
    new->pid_namespace = pid_namespace();
    new->mount_namespace = mount_namespace();
    new->is_asked =
        read_variable(spank, SPEC_VARIABLE, new->spec, sizeof new->spec) || option_text();
    if (option_text())
        snprintf(new->spec, sizeof new->spec, "%s", option_text());
    struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    new->is_asked &= !pf_spec_parse(new->spec, NULL, "", &spec, error) || !spec.switches[PF_OFF];
    if (!read_variable(spank, "PERFLOW_LAUNCH", new->launch, sizeof new->launch))
        read_variable(spank, LAUNCH_VARIABLE, new->launch, sizeof new->launch);
    read_variable(spank, "SLURM_JOB_PARTITION", new->partition, sizeof new->partition);
    read_variable(spank, "SLURM_JOB_ACCOUNT", new->account, sizeof new->account);
    if (spank_get_item(spank, S_JOB_UID, &new->uid) ||
        spank_get_item(spank, S_JOB_GID, &new->gid) || spank_get_item(spank, S_JOB_ID, &new->job))
        return false;
    char array[16];
    uint64_t family = 0;
    read_variable(spank, "SLURM_ARRAY_JOB_ID", array, sizeof array);
    new->family = pf_number(array, 0, UINT32_MAX, &family) ? (uint32_t)family : new->job;
    return true;
}

void step_begin(spank_t spank, int argc, char **argv) {
    uint32_t step_id = 0;
    uint32_t task_count = 0;
    if (spank_get_item(spank, S_JOB_STEPID, &step_id) || step_id == SLURM_EXTERN_CONT ||
        spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &task_count))
        return;
    struct step *new = mmap(NULL, sizeof *step + task_count * sizeof *step->tasks,
                            PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (new == MAP_FAILED || !describe(spank, new, step_id))
        return;
    new->config_path = config_path(argc, argv);
    new->task_count = task_count;
    const bool is_in_time = run_briefly(decide, new);
    if (is_in_time && step_is_profiled(new)) {
        step = new;
        observer_prepare();
        return;
    }
    const char *problem = is_in_time ? new->problem : "perflow.conf or the spool does not answer.";
    if (*problem)
        slurm_info("perflow: %s", problem);
    if (new->is_asked)
        snprintf(step_problem, sizeof step_problem, "%s", problem);
}

static struct task_record *identify_task(spank_t spank) {
    int index = 0;
    if (!step || spank_get_item(spank, S_TASK_ID, &index) || (uint32_t)index >= step->task_count)
        return NULL;
    struct task_record *task = &step->tasks[index];
    spank_get_item(spank, S_TASK_GLOBAL_ID, &task->id);
    spank_get_item(spank, S_TASK_PID, &task->pid);
    return task;
}

bool step_task_forked(spank_t spank) {
    return identify_task(spank) &&
           __atomic_add_fetch(&step->forked_count, 1, __ATOMIC_ACQ_REL) == step->task_count;
}

static uint64_t growth(uint64_t before, uint64_t now) {
    return now > before ? now - before : 0;
}

/* slurmstepd waits for one task at a time, and calls the hook after each. */
static void take_usage(struct task_record *task) {
    const struct usage before = step->reaped;
    const struct usage *now = &step->reaped;
    task->has_usage = usage_of_reaped(&step->reaped);
    task->usage = (struct usage){
        .user_us = growth(before.user_us, now->user_us),
        .system_us = growth(before.system_us, now->system_us),
        .bytes_read = growth(before.bytes_read, now->bytes_read),
        .bytes_written = growth(before.bytes_written, now->bytes_written),
        /* The kernel keeps one peak for all children, so only a task that raised it is known. */
        .max_rss_bytes = now->max_rss_bytes > before.max_rss_bytes ? now->max_rss_bytes : 0,
    };
}

uint32_t step_task_ended(spank_t spank) {
    struct task_record *task = identify_task(spank);
    if (!task)
        return 0;
    task->ended_ns = unix_time_ns();
    spank_get_item(spank, S_TASK_EXIT_STATUS, &task->status);
    take_usage(task);
    return __atomic_add_fetch(&step->ended_count, 1, __ATOMIC_ACQ_REL);
}
