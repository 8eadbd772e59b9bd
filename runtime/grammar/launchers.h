/* How MPI's launchers are recognised, by the runtime, the observer and the plugin. */
#pragma once

/* Lists for pf_is_listed_program. All that one of the first starts is a run of its own. */
#define PF_MPIRUNS "mpirun mpiexec orterun prterun prte mpiexec.hydra mpirun_rsh"
#define PF_OTHER_LAUNCHERS "srun orted prted hydra_pmi_proxy hydra_bstrap_proxy mpispawn"

/* The variables in which they give a process its rank, and the number of ranks. */
#define PF_RANK_VARIABLES "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK"
#define PF_SIZE_VARIABLES "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"
/* MPI_Comm_spawn sets the first to a text under Open MPI, and the second to 1 under PMI. */
#define PF_PARENT_VARIABLE "OMPI_PARENT_PORT"
#define PF_SPAWNED_VARIABLE "PMI_SPAWNED"

/*
 * The name of an mpirun that has no runtime to give it one: its host, its pid, and its start in
 * ticks since the boot. The observer and the plugin in that mpirun's srun both work it out.
 */
#define PF_LAUNCH_FORMAT "%.64s-%d-t%llu"
