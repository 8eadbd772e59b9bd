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
    PF_GAP_STOPPED = 32, /* by the kill switch */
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
