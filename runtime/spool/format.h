/*
 * The spool file: one per process image, in the machine's byte order. This is its only definition:
 * perflow.collect.layout reads the enums and structs below, so keep to fixed-width fields, plain
 * arrays, numbered enumerators and explicit padding.
 *
 * A header and a directory of sections open the file. A reader skips kinds that it does not know,
 * and takes record sizes from the directory, so a record may gain fields at its end. Instants are
 * CLOCK_MONOTONIC nanoseconds. Text is an offset into the strings section, where 0 means none.
 */
#pragma once

#include <stdint.h>

enum {
    PF_SPOOL_MAGIC = 0x4c4f5053, /* "SPOL" */
    PF_SPOOL_VERSION = 1,
    PF_MAX_SECTIONS = 32,
    PF_MAX_DEPTH = 256,
    /* A frame is a module's number above this many bits of its ELF address. */
    PF_ADDRESS_BITS = 48,
};

struct pf_spool_header {
    uint32_t magic; /* written last */
    uint32_t version;
    uint32_t section_count; /* pf_section records follow */
    uint32_t section_size;
};

enum pf_section_kind {
    PF_SECTION_PROCESS = 1, /* one pf_process, updated in place */
    PF_SECTION_EVENTS = 2,  /* a pf_event_record for each event of the SPEC */
    PF_SECTION_STRINGS = 3, /* a uint32_t length, the bytes, and padding to four */
    PF_SECTION_MODULES = 4, /* pf_module_record, numbered from 1 */
    PF_SECTION_THREADS = 5, /* pf_thread_record and a pf_count per column, updated in place */
    PF_SECTION_STACKS = 6,  /* pf_stack_node, numbered from 1 */
    PF_SECTION_SAMPLES = 7, /* pf_sample and a uint64_t per column */
};

struct pf_section {
    uint32_t kind;
    uint32_t record_size;
    uint64_t offset;
    uint64_t length; /* its budget */
    uint64_t used;   /* bytes claimed; a claimed record is all zero until it is written */
    uint64_t lost;   /* records that found no room */
};

enum pf_process_flag {
    PF_PROCESS_FORKED = 1,
    PF_PROCESS_EXITED = 2,
    PF_PROCESS_LAUNCHER = 4, /* srun, mpirun or one of their daemons */
    PF_PROCESS_MPIRUN = 8,   /* the launcher that began `launch` */
};

struct pf_process {
    uint64_t epoch_ns; /* add to an instant to get the Unix time */
    uint64_t started_ns;
    uint64_t seen_ns;
    uint64_t user_before_ns; /* CPU times carry over an exec */
    uint64_t system_before_ns;
    uint64_t user_ns;
    uint64_t system_ns;
    uint64_t max_rss_bytes;
    uint64_t handler_ns; /* spent taking samples */
    uint64_t cpus[16];   /* the union of its threads' affinity masks */
    int32_t pid;
    int32_t parent_pid;
    int32_t mpi_rank; /* -1 where unknown, as are the next three */
    int32_t mpi_size;
    int32_t task;
    int32_t exit_code;
    uint32_t flags;
    uint32_t hz;
    uint32_t slowdown;  /* how often the rate has been halved */
    uint32_t exe;       /* text, as are the rest */
    uint32_t arguments; /* NUL-separated, as is the next */
    uint32_t environment;
    uint32_t host;
    uint32_t kernel;
    uint32_t spec;
    uint32_t launch; /* shared by all that one mpirun started */
};

struct pf_event_record {
    uint32_t name;
    int32_t column; /* of its counts in threads and samples; -1 if the machine lacks it */
};

struct pf_module_record {
    uint64_t bias;  /* add to an ELF address to get the one in memory */
    uint64_t start; /* ELF addresses, as are the next three */
    uint64_t end;
    uint64_t code_start;
    uint64_t code_end;
    uint64_t found_ns;
    uint32_t path; /* written last */
    uint32_t build_id_length;
    uint8_t build_id[32];
};

/* What made most of a thread's samples. */
enum pf_source {
    PF_SOURCE_NONE = 0,
    PF_SOURCE_TIMER = 1,
    PF_SOURCE_TASK_CLOCK = 2,
    PF_SOURCE_EVENT = 3, /* the first event of the SPEC */
};

struct pf_thread_record {
    uint64_t started_ns;
    uint64_t seen_ns;
    uint64_t user_ns;
    uint64_t system_ns;
    uint64_t waiting_ns; /* for a CPU */
    uint64_t sampled_ns; /* its samples' weights, at the time that user_ns was read */
    int32_t tid;
    uint32_t source;
    uint8_t name[16];
};

/* A multiplexed event's estimate is value * enabled_ns / running_ns. */
struct pf_count {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
};

/* A call site (its return address less one) under its caller, whose number is always lower. */
struct pf_stack_node {
    uint64_t frame;
    uint32_t parent; /* 0 at the root */
    uint32_t next;   /* the writer's hash chain */
};

enum pf_stack_status {
    PF_STACK_COMPLETE = 1,
    PF_STACK_TRUNCATED = 2,  /* deeper than PF_MAX_DEPTH: the outermost frames are missing */
    PF_STACK_INCOMPLETE = 3, /* unwinding stopped short of the thread's root */
    PF_STACK_ELIDED = 4,     /* the stacks section was full: frames above the leaf are missing */
};

/* The counts that follow are those since the thread's previous sample, not scaled. */
struct pf_sample {
    uint64_t time_ns;
    uint64_t leaf;
    uint32_t caller;
    uint32_t weight_us; /* user CPU time that it stands for; 0 if it only carries counts */
    uint32_t thread;
    uint16_t cpu;
    uint16_t status; /* written last */
};
