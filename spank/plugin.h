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

/* In srun, sbatch and salloc; and in slurmstepd, where the option arrives again. */
void option_register(spank_t spank);
void option_pass_on(void);
const char *option_text(void); /* NULL without --perflow */

struct task_record {
    uint32_t id;
    pid_t pid;
    int status;
    uint64_t started_ns, ended_ns; /* Unix time */
};

/* A profiled step on this node. In shared memory, since Slurm runs hooks in several processes. */
struct step {
    struct pf_config config;
    char spec[PF_SPEC_MAX + 1];
    char name[16]; /* as Slurm spells it: 0, batch */
    char folder[PATH_MAX];
    bool wraps_io;
    uid_t uid;
    gid_t gid;
    pid_t stepd;
    uint32_t job, task_count, ended_count;
    struct task_record tasks[];
};

extern struct step *step;                 /* NULL unless this step is profiled */
extern char step_problem[PF_MESSAGE_MAX]; /* why not, if it was asked for */

uint64_t unix_time_ns(void);

/* In slurmstepd, as root. */
void step_begin(spank_t spank, int argc, char **argv);
bool step_task_ended(spank_t spank); /* true for the node's last task */
void collector_run(spank_t spank);
void cgroup_leave_step(void);

/* In each task before its exec, as the user. */
void task_begin(spank_t spank);
bool facts_write(spank_t spank);
