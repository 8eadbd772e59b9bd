/* Runs as root, in slurmstepd. It makes the user's own folder in the spool, and nothing inside it.
 */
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

static const char *config_path(int argc, char **argv) {
    for (int i = 0; i < argc; i++)
        if (pf_after(argv[i], "config="))
            return pf_after(argv[i], "config=");
    return "/etc/perflow/perflow.conf";
}

/* Only we may write to the spool's root, so no user can plant a link there, or take another's name.
 */
static bool make_user_folder(const struct step *new, char error[PF_MESSAGE_MAX]) {
    const char *spool = new->config.spool;
    if (mkdir(spool, 0755) == 0)
        chmod(spool, 0755);
    int root = open(spool, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    const char *problem = NULL;
    char name[16];
    snprintf(name, sizeof name, "%u", new->uid);
    bool opened = root >= 0 && fstat(root, &status) == 0;
    if (opened && (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH))))
        problem = "others can write to it";
    else if (!opened || (mkdirat(root, name, 0700) != 0 && errno != EEXIST) ||
             fchownat(root, name, new->uid, (gid_t)-1, AT_SYMLINK_NOFOLLOW) != 0)
        problem = strerror(errno);
    if (root >= 0)
        close(root);
    if (problem)
        snprintf(error, PF_MESSAGE_MAX,
                 "cannot use the spool %.200s: %s. It must be a folder of root's, with mode 755.",
                 spool, problem);
    return !problem;
}

static bool describe(spank_t spank, struct step *new, uint32_t step_id) {
    if (step_id == SLURM_BATCH_SCRIPT || step_id == SLURM_INTERACTIVE_STEP)
        snprintf(new->name, sizeof new->name,
                 step_id == SLURM_BATCH_SCRIPT ? "batch" : "interactive");
    else
        snprintf(new->name, sizeof new->name, "%u", step_id);
    new->stepd = getpid();
    return !spank_get_item(spank, S_JOB_UID, &new->uid) &&
           !spank_get_item(spank, S_JOB_GID, &new->gid) &&
           !spank_get_item(spank, S_JOB_ID, &new->job) &&
           snprintf(new->folder, sizeof new->folder, "%s/%u/%u.%s-%d-%llx", new->config.spool,
                    new->uid, new->job, new->name, new->stepd,
                    (unsigned long long)unix_time_ns()) < (int)sizeof new->folder - 64;
}

static bool is_complete(const struct pf_config *config, char error[PF_MESSAGE_MAX]) {
    snprintf(error, PF_MESSAGE_MAX,
             "perflow.conf must name the runtime and python. `perflow site install` writes both.");
    return config->runtime[0] && config->python[0];
}

void step_begin(spank_t spank, int argc, char **argv) {
    static char passed_on[PF_SPEC_MAX + 2];
    const char *text = option_text();
    if (!text && !spank_getenv(spank, SPEC_VARIABLE, passed_on, sizeof passed_on))
        text = passed_on;
    uint32_t step_id = 0;
    uint32_t task_count = 0;
    if (!text || spank_get_item(spank, S_JOB_STEPID, &step_id) || step_id == SLURM_EXTERN_CONT ||
        spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &task_count))
        return;

    size_t bytes = sizeof *step + task_count * sizeof *step->tasks;
    struct step *new = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (new == MAP_FAILED)
        return;
    /* A user can set the option through the environment, past the check at submission. */
    struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    if (pf_spec_parse(text, NULL, "--perflow=", &spec, error) && !spec.switches[PF_OFF] &&
        pf_config_load(config_path(argc, argv), &new->config, error) &&
        describe(spank, new, step_id) && is_complete(&new->config, error) &&
        make_user_folder(new, error)) {
        snprintf(new->spec, sizeof new->spec, "%.*s", PF_SPEC_MAX, text);
        new->wraps_io = spec.switches[PF_IO] || spec.switches[PF_WAITS];
        new->task_count = task_count;
        step = new;
        return;
    }
    if (*error) {
        slurm_info("perflow: %s", error);
        snprintf(step_problem, sizeof step_problem, "%s", error);
    }
    munmap(new, bytes);
}

bool step_task_ended(spank_t spank) {
    int index = 0;
    if (!step || spank_get_item(spank, S_TASK_ID, &index) || (uint32_t)index >= step->task_count)
        return false;
    struct task_record *task = &step->tasks[index];
    task->ended_ns = unix_time_ns();
    spank_get_item(spank, S_TASK_GLOBAL_ID, &task->id);
    spank_get_item(spank, S_TASK_PID, &task->pid);
    spank_get_item(spank, S_TASK_EXIT_STATUS, &task->status);
    return __atomic_add_fetch(&step->ended_count, 1, __ATOMIC_ACQ_REL) == step->task_count;
}
