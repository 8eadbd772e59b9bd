/* What the plugin's files share. They go in the order of a job: option, step, task, collector. */
#pragma once

#include "grammar/config.h"
#include "grammar/spec.h"

#include <slurm/spank.h>
#include <sys/types.h>

/* Slurm passes variables that start with SLURM_ on, even under --export=NONE. */
#define SPEC_VARIABLE "SLURM_PERFLOW_SPEC"
#define STORE_VARIABLE "SLURM_PERFLOW_STORE"
#define NONCE_VARIABLE "SLURM_PERFLOW_NONCE"
#define LAUNCH_VARIABLE "SLURM_PERFLOW_LAUNCH"

/* In srun, sbatch and salloc; and in slurmstepd, where the option arrives again. */
void option_register(spank_t spank);
void option_pass_on(void);
const char *option_text(void); /* NULL without --perflow */

/* What became of a step on this node. perflow.store.tally reads these letters. */
enum outcome {
    OUTCOME_NONE = 0, /* PerFlow is off, and counts nothing */
    OUTCOME_REQUESTED = 'p',
    OUTCOME_AUTOMATIC = 'a',
    OUTCOME_BRIEF = 'b',
    OUTCOME_NOT_ASKED = 'n',
    OUTCOME_OPTED_OUT = 'o',
    OUTCOME_NOT_IN_ROLLOUT = 'r',
    OUTCOME_SPOOL_FULL = 'c',
    OUTCOME_FAILED = 'f',
};

/* What the kernel has counted for some processes that have been waited for. */
struct usage {
    uint64_t user_us, system_us, bytes_read, bytes_written;
    uint64_t max_rss_bytes; /* of the largest, or 0 if that is not known */
};

struct task_record {
    uint32_t id;
    pid_t pid;
    int status;
    uint64_t started_ns, ended_ns; /* Unix time */
    bool has_usage;
    struct usage usage; /* with the children that it waited for */
};

enum preparation { NOT_PREPARED, BEING_PREPARED, PREPARED, NOT_TO_BE_PREPARED };

/* A step on this node. In shared memory, since Slurm runs hooks in several processes. */
struct step {
    const char *config_path;
    struct pf_config config;
    bool is_asked; /* by its user, who is then told of any problem. Otherwise only the log is. */
    enum outcome outcome;
    char problem[PF_MESSAGE_MAX];
    char spec[PF_SPEC_MAX + 32];
    char name[16]; /* as Slurm spells it: 0, batch */
    char partition[128], account[128];
    char folder[PATH_MAX];
    enum preparation preparation; /* of the folder */
    bool preloads;                /* or else the observer is alone, and nothing goes into the job */
    bool is_in_container;
    char launch[128]; /* the mpirun whose daemons it runs, if any */
    /* Two pipes of the observer's. A byte in the first ends it, and closing the second kills it. */
    int wake[2], lifeline[2];
    struct usage reaped; /* by slurmstepd, so far */
    char preload[4 * PATH_MAX];
    char first_preload[4 * PATH_MAX]; /* before the user's own, which may hold an allocator */
    uid_t uid;
    gid_t gid;
    pid_t stepd;
    uint64_t pid_namespace;   /* of slurmstepd, by its inode. The tasks may be in another. */
    bool may_lose_collector;  /* it is in another too */
    uint64_t mount_namespace; /* of slurmstepd */
    uint32_t job, family;     /* the second is that of its array, if it is in one */
    uint64_t gpu_minors;      /* a bit for each /dev/nvidiaN that a task may open */
    bool are_gpus_confined;   /* there is one that a task may not */
    uint32_t task_count, forked_count, begun_count, ended_count;
    struct task_record tasks[];
};

extern struct step *step;                 /* NULL unless this step is to be profiled */
extern char step_problem[PF_MESSAGE_MAX]; /* why not, if it was asked for */

uint64_t unix_time_ns(void);

enum { DEADLINE_S = 3 };
#define DONE "done"

/*
 * Runs work that touches files in a process of its own, which is killed after `life_s`. `text` gets
 * the line that it prints, which is empty if it could not start. False if `wait_s` passes first.
 * `input` becomes its descriptor 0, unless it is -1.
 */
bool run_apart(void (*work)(void *), void *data, int input, unsigned wait_s, unsigned life_s,
               char text[PF_MESSAGE_MAX]);

/* The same, for work that ends in answer_done. True if it did, within DEADLINE_S. */
bool run_briefly(void (*work)(void *), void *data);
void answer_done(void);

/* Runs work in a grandchild that holds only `input` and `output`, and does not wait for it. */
void start_apart(void (*work)(void *), void *data, int input, int output, unsigned life_s);

/* Reads that line from the descriptor `answer`. False if the deadline passes first. */
bool await_answer(int answer, int64_t deadline, char text[PF_MESSAGE_MAX]);
int64_t deadline_in(unsigned seconds);
unsigned seconds_until(int64_t deadline); /* rounded up */

/* In slurmstepd, as root. */
void step_begin(spank_t spank, int argc, char **argv);
bool step_is_profiled(const struct step *new);
enum outcome policy_decide(struct step *new);
bool policy_is_stopped(const struct pf_config *config);
int spool_open_root(const struct pf_config *config, char error[PF_MESSAGE_MAX]);
int spool_take_place(const struct pf_config *config); /* -1 if there is none */
void spool_tally(const struct pf_config *config, enum outcome outcome);
bool step_task_forked(spank_t spank);    /* true for the node's last task */
uint32_t step_task_ended(spank_t spank); /* how many have ended on the node, or 0 if unknown */
void collector_start_early(spank_t spank);
void collector_run(spank_t spank);
void collector_outlive_job(spank_t spank);
uint64_t pid_namespace(void); /* the caller's, by its inode, or 0 */
uint64_t mount_namespace(void);
char *observer_path(void);
void observer_prepare(void);
void observer_start(spank_t spank);
void observer_end(void);
bool usage_of_reaped(struct usage *usage);
void cgroup_leave_step(void);

/* NAME=VALUE for the observer. A step without GPUs has none. */
enum { GPU_VARIABLES = 4 };
struct gpu_variables {
    unsigned count;
    char texts[GPU_VARIABLES][PATH_MAX + 32];
};
void gpus_describe(spank_t spank, struct gpu_variables *variables);
void gpus_add_minors(struct gpu_variables *variables); /* it waits a moment for the tasks */

/* In a process apart from slurmstepd, which starts as root. */
struct groups {
    gid_t *ids;
    int count;
};
struct groups job_groups(spank_t spank);
void leave_slurmstepd(void);
bool become_user(struct groups groups);

/* As the user. */
void task_begin(spank_t spank);
void gpus_note_devices(spank_t spank);
size_t facts_compose(spank_t spank, char **text);
void folder_prepare(spank_t spank);
void folder_end(void);
bool folder_is_kept(void);
void folder_remove(void);
