/*
 * The spool file: one per process image, in the machine's byte order. This file and each
 * source's records.h are its only definition. perflow.model.spool_layout reads their enums and
 * structs, so keep to fixed-width fields, plain arrays, numbered enumerators and explicit padding.
 *
 * A header and a directory of sections open the file. A reader skips kinds that it does not know,
 * and takes record sizes from the directory, so a record may gain fields at its end. Instants are
 * CLOCK_MONOTONIC nanoseconds. Ticks are the same clock where it must be cheap to read: pf_process
 * converts them. Text is an offset into the strings section, where 0 means none.
 */
#pragma once

#include <stdint.h>

enum {
    PF_SPOOL_MAGIC = 0x4c4f5053, /* "SPOL" */
    PF_SPOOL_VERSION = 1,
    PF_MAX_SECTIONS = 36,
    PF_MAX_DEPTH = 256,
    PF_MAX_PATH = 768, /* with as many frames of Python and of R */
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
    /* Each of these holds the struct of its name. Totals are updated in place. */
    PF_SECTION_ACTIVITY = 8,
    PF_SECTION_MPI_ROW = 9,
    PF_SECTION_MPI_SIZES = 10,
    PF_SECTION_MPI_EVENT = 11,
    PF_SECTION_PAUSE = 12,
    PF_SECTION_PARALLEL = 13,
    PF_SECTION_FILE = 14,
    PF_SECTION_FOOTPRINT = 15,
    PF_SECTION_HEAP_SITE = 16,
    PF_SECTION_HEAP_SHARE = 17,
    PF_SECTION_REGION = 18,
    PF_SECTION_ACCESS = 19,
    PF_SECTION_PROBE = 20,
    PF_SECTION_CATALOG = 21, /* bytes of the plan, which say what each probe is */
    PF_SECTION_WALL = 22,
    /* Only in the observer's spool. spool/observed.h has their structs. */
    PF_SECTION_OBSERVER = 23,
    PF_SECTION_OBSERVED_PROCESS = 24,
    PF_SECTION_OBSERVED_THREAD = 25,
    PF_SECTION_OBSERVED_SIZE = 26,
    PF_SECTION_NODE_USAGE = 27,
    /* spool/scripts.h has these. */
    PF_SECTION_CODES = 28,
    PF_SECTION_INTERPRETER = 29,
    PF_SECTION_MPI_WINDOWS = 30,
    /* Only in the observer's spool. */
    PF_SECTION_GPU = 31,
    PF_SECTION_GPU_USAGE = 32,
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
    PF_PROCESS_LAUNCHER = 4,    /* srun, mpirun or one of their daemons */
    PF_PROCESS_MPIRUN = 8,      /* the launcher that began `launch` */
    PF_PROCESS_IO_WRAPPED = 16, /* the library of I/O wrappers was loaded */
    PF_PROCESS_SPAWNED = 512,   /* MPI_Comm_spawn started it, or an ancestor */
    /* The runtime stepped aside. The process had: */
    PF_PROCESS_SECCOMP = 32,    /* forbidden system calls that the runtime makes */
    PF_PROCESS_NO_CLOCK = 64,   /* forbidden reading the CPU's time-stamp counter */
    PF_PROCESS_OWN_STACK = 128, /* set an alternate signal stack that cannot be shared */
    PF_PROCESS_VALGRIND = 256,  /* been started under Valgrind */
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
    uint32_t launch;      /* shared by all that one mpirun started */
    uint32_t display;     /* the variables that say how to show its numbers, as `environment` */
    uint32_t mpi_library; /* none unless it is one whose arguments can be read */
    int32_t world_rank;   /* as that library says, as is the next */
    int32_t world_size;
    uint64_t untracked_requests; /* or heap blocks, which are missing for lack of memory */
    uint64_t anchor_ns;
    uint64_t anchor_ticks; /* the same instant */
    double tick_ns;
    uint64_t heap_bytes;
    uint64_t heap_recent_bytes; /* the most since the last pf_footprint */
    uint64_t heap_peak_bytes;
    uint64_t heap_peak_ticks;
    uint64_t heap_peaks; /* how often the peak has risen */
    uint64_t lost_accesses;
    uint32_t heap_mode;
    uint32_t access_kind;
};

/* It is a weighted sum of terms, and each term has a column for each of a hybrid CPU's PMUs. */
struct pf_event_record {
    uint32_t name;
    int32_t column; /* its first, in threads and samples; -1 if the machine lacks it */
    /* A record may end here. It then has one column. */
    uint32_t encoding; /* text */
    uint16_t terms;
    uint16_t pmus;
    int8_t weights[8];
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
enum pf_sample_trigger {
    PF_TRIGGER_NONE = 0,
    PF_TRIGGER_TIMER = 1,
    PF_TRIGGER_TASK_CLOCK = 2,
    PF_TRIGGER_EVENT = 3, /* the first event of the SPEC */
};

struct pf_thread_record {
    uint64_t started_ns;
    uint64_t seen_ns;
    uint64_t user_ns;
    uint64_t system_ns;
    uint64_t waiting_ns; /* for a CPU */
    uint64_t sampled_ns; /* its samples' weights, at the time that user_ns was read */
    int32_t tid;
    uint32_t trigger;
    uint8_t name[16];
    uint64_t cpus[16]; /* its affinity mask, as last read */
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

/* Where a thread is when it is not running in user mode. */
enum pf_wall_kind {
    PF_WALL_SYSTEM = 1,
    PF_WALL_FAULT = 2, /* in the kernel too. Its time is an estimate from the number of faults. */
    /* The rest are what a blocked thread waits in. */
    PF_WALL_LOCK = 3,
    PF_WALL_FILE = 4,
    PF_WALL_PIPE = 5,
    PF_WALL_SOCKET = 6,
    PF_WALL_CHILD = 7,
    PF_WALL_TIMER = 8,
    PF_WALL_POLL = 9,
    PF_WALL_SIGNAL = 10,
    PF_WALL_PAGING = 11,
    PF_WALL_OTHER = 12,
    PF_WALL_CONTENDED = 13, /* at a lock, while others of its rank ran. Only wall_ns is set. */
};

/* The time that a thread has spent in one such place, with its stack as in a sample. */
struct pf_wall {
    uint64_t wall_ns;
    uint64_t since_ns; /* its latest stay there */
    uint64_t until_ns;
    uint64_t leaf;
    uint32_t caller;
    uint32_t thread;
    uint32_t next; /* the writer's hash chain */
    uint16_t kind;
    uint16_t status;
};

/* What a thread is doing, as far as timed calls tell. An MPI call's own I/O is MPI. */
enum pf_state { PF_STATE_OUTSIDE = 0, PF_STATE_MPI = 1, PF_STATE_IO = 2, PF_STATES = 3 };

/* A thread that has made a timed call. The arrays are by state. */
struct pf_activity {
    uint64_t edge_ticks;     /* when `state` began; the time since then is in no total */
    uint64_t progress_ticks; /* the end of its last MPI call that was no fruitless poll */
    uint64_t site;           /* where its current or last MPI call returns to, in memory */
    uint64_t ticks[3];
    uint64_t off_cpu_ns[3];
    uint64_t waiting_ns[3]; /* for a CPU: a part of off_cpu_ns */
    uint32_t thread;        /* UINT32_MAX for one that is not sampled */
    uint32_t state;
    uint32_t call; /* text: its current or last MPI call, which the rest describe */
    int32_t peer;
    int32_t tag;
    uint16_t fruitless; /* a poll that found nothing */
    uint16_t is_file;
};

/* With `waits`: a sleep, or a long file call, with its stack as in a sample. */
struct pf_pause {
    uint64_t began_ns;
    uint64_t ended_ns;
    uint64_t leaf;
    uint32_t caller;
    uint16_t thread;
    uint16_t status; /* written last */
};

/* The process's size at the last reading of a stretch of time, and the most in that stretch. */
struct pf_footprint {
    uint64_t time_ns; /* written last */
    uint64_t resident_bytes;
    uint64_t most_resident_bytes;
    uint64_t virtual_bytes;
    uint64_t heap_bytes;
    uint64_t most_heap_bytes;
};

/* A marked region or a probe under its parent. A thread that starts may continue an ended one's. */
struct pf_region {
    uint64_t calls;
    uint64_t ticks;
    uint64_t least_ticks;
    uint64_t most_ticks;
    uint64_t squared_low; /* the halves of the sum of their squares */
    uint64_t squared_high;
    uint64_t began_ticks; /* of the call that is open, or 0 */
    int64_t grown_bytes;
    uint32_t parent; /* numbered from 1 */
    uint32_t name;   /* text; written last */
    uint32_t probe;  /* in place of a name; numbered from 1. A loop's has only `calls`. */
    uint32_t padding;
};

/* Why some of a step's programs were not sampled. */
enum pf_omission {
    PF_OMITTED_EXCLUDED = 1,
    PF_OMITTED_CONTAINER = 2,
    PF_OMITTED_STOPPED = 4,
    PF_OMITTED_NO_ROOM = 8,
    PF_OMITTED_OWN_COUNTERS = 16,
};

/* step.shared, which the plugin writes beside the spool files, and all the step's processes map. */
struct pf_step {
    uint32_t version; /* PF_SPOOL_VERSION */
    uint32_t is_automatic;
    uint32_t max_hz;
    uint32_t omissions;
    int64_t room; /* the bytes that its spool files may still take */
    uint64_t files;
    uint64_t brief_processes; /* that were only counted */
    uint64_t brief_cpu_ns;
    uint8_t kill_switch[4096]; /* as in perflow.conf, as are the next two */
    uint8_t exclude_programs[4096];
    uint8_t container_launchers[4096];
};
