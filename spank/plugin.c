/*
 * Every hook that Slurm calls. They only forward, and none reports a failure: a failing hook would
 * fail the job, or drain the node.
 */
#include "plugin.h"

SPANK_PLUGIN(perflow, 1)

int slurm_spank_init(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    option_register(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv) {
    if (spank_remote(spank))
        step_begin(spank, argc, argv);
    else
        option_pass_on();
    return ESPANK_SUCCESS;
}

int slurm_spank_task_post_fork(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    if (step_task_forked(spank))
        observer_start(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    task_begin(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_exit(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    const uint32_t ended = step_task_ended(spank);
    if (ended && ended == step->task_count)
        collector_run(spank);
    else if (ended == 1)
        collector_start_early(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_exit(spank_t spank, int argc, char **argv) {
    (void)argc, (void)argv;
    collector_outlive_job(spank);
    return ESPANK_SUCCESS;
}
