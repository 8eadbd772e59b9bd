/*
 * The observer's sections. It writes one spool for all of a step's processes on a node, in which
 * pf_process describes the observer itself. spool/format.h has the rules for these.
 */
#pragma once

#include "spool/format.h"

/* What the observer could not do: in a process, or in its own pf_process for the whole step. */
enum pf_gap {
    PF_GAP_NO_PERF = 1,        /* perf events are denied, so running threads have no stacks */
    PF_GAP_NO_READS = 2,       /* memory may not be read, so sleeping threads have none */
    PF_GAP_OBSERVER_LIMIT = 4, /* some threads found no descriptor, ring or record */
    PF_GAP_32_BIT = 8,
    PF_GAP_EXCLUDED = 16,
    PF_GAP_STOPPED = 32,     /* by the kill switch */
    PF_GAP_GPUS_UNREAD = 64, /* Slurm gave the step GPUs, and their driver did not answer */
};

struct pf_observer {
    uint64_t look_ns; /* the time between its last looks */
    uint32_t gaps;
    uint32_t padding;
};

enum pf_observed_flag {
    PF_OBSERVED_FORKED = 1, /* it has its parent's program */
    PF_OBSERVED_EXECED = 2, /* `parent` is the same process's earlier image */
    PF_OBSERVED_LAUNCHER = 4,
    PF_OBSERVED_MPIRUN = 8,
    PF_OBSERVED_SPAWNED = 16, /* by MPI_Comm_spawn */
};

/* A process image. Times and bytes are the process's so far, with those of its earlier images. */
struct pf_observed_process {
    uint64_t started_ns;
    uint64_t seen_ns;
    uint64_t ended_ns; /* when it was found to be gone, or 0 */
    uint64_t user_ns;
    uint64_t system_ns;
    uint64_t children_user_ns; /* of those that it has waited for */
    uint64_t children_system_ns;
    uint64_t bytes_read; /* with those of the same children */
    uint64_t bytes_written;
    uint64_t own_bytes_read; /* without them, where that can be told */
    uint64_t own_bytes_written;
    uint64_t max_rss_bytes;
    uint64_t file_bytes; /* the most of its resident memory that has been in files */
    uint64_t input_pipe; /* the inode of its standard input, if that is a pipe */
    uint64_t output_pipe;
    uint64_t gpus; /* a bit for each on which it has had memory or a context */
    int32_t pid;
    int32_t inner_pid; /* in its own pid namespace */
    int32_t mpi_rank;  /* -1 where unknown, as is the next */
    int32_t mpi_size;
    int32_t task;    /* that it descends from */
    uint32_t parent; /* numbered from 1 */
    uint32_t flags;
    uint32_t gaps;
    uint32_t exe; /* text, as are the rest */
    uint32_t arguments;
    uint32_t environment;
    uint32_t launch;
};

/* One for each pf_thread_record, in the same order. */
struct pf_observed_thread {
    uint32_t process; /* numbered from 1 */
    uint32_t padding;
    uint64_t gil_ns; /* in which it waited for Python's GIL */
};

/* A process's size, when that has changed notably. */
struct pf_observed_size {
    uint64_t time_ns;
    uint64_t resident_bytes;
    uint64_t virtual_bytes;
    uint32_t process;
    uint32_t padding;
};

/* The step on this node in an interval. The newest is updated in place. */
struct pf_node_usage {
    uint64_t began_ns;
    uint64_t ended_ns;
    uint64_t cpu_ns;
    uint64_t memory_bytes; /* the most */
    uint64_t bytes_read;
    uint64_t bytes_written;
    uint64_t suspended_ns;
    uint64_t stolen_ns; /* the CPU time that a virtual machine's host kept from the step */
};

/* Inside a pid namespace, the driver's pids are the host's, and the step's own seem to be others.
 */
enum pf_gpu_flag {
    PF_GPU_IS_SLICE = 1,        /* a MIG instance */
    PF_GPU_LISTS_PROCESSES = 2, /* or else the rest are unknown */
    PF_GPU_HAD_OWN = 4,         /* processes of the step's */
    PF_GPU_HAD_OTHERS = 8,
    PF_GPU_HAD_OTHER_USERS = 16,
    PF_GPU_BEGAN_WITH_OTHERS = 32,
};

struct pf_gpu {
    uint64_t memory_bytes;
    uint32_t gpu;  /* its number in the step, from 0 */
    uint32_t uuid; /* text, as is the next */
    uint32_t model;
    uint32_t flags;
};

/* A GPU in an interval. Each sum has the seconds for which it is known. The newest is updated. */
struct pf_gpu_usage {
    uint64_t began_ns;
    uint64_t ended_ns;
    double busy_s;
    double busy_known_s;
    double sm_s;
    double tensor_s;
    double activity_known_s;
    double energy_j;
    double energy_known_s;
    double throttled_s;
    double overheated_s;
    double throttling_known_s;
    uint64_t used_bytes; /* the most */
    uint64_t own_bytes;  /* the most that the step's processes held */
    uint32_t gpu;
    uint32_t has_memory;
};
