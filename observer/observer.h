/*
 * What the observer's files share. It runs beside a step, as the job's user and with no privilege.
 * It only reads: it sends the job no signal, and never stops or wakes a thread.
 */
#pragma once

#include "budget.h"
#include "grammar/spec.h"
#include "proc.h"
#include "spool/observed.h"
#include "spool/spool.h"

#include <sched.h>
#include <ucontext.h>

/* Past these, further ones are only in the totals. */
enum { MOST_PROCESSES = 4096, MOST_THREADS = 16384 };

struct observer {
    const char *folder; /* the step's, in the spool */
    struct pf_spec spec;
    bool is_automatic;
    int session;        /* of a Slurm step, which its orphans still have; else 0 */
    const char *launch; /* the mpirun that made this step for its daemons, or NULL */
    uint64_t started_ns;
    uint64_t now;     /* the start of this look */
    uint64_t look_ns; /* the time until the next */
    cpu_set_t cpus;   /* all that the step's threads may run on */
    struct pf_observer *record;
};

extern struct observer observer;

/* The processes of one rank, or those of a task that are in none. */
struct rank {
    struct rank *next;
    int task, mpi_rank;
    unsigned members;
    /* In this look: */
    bool is_running;
    struct thread *sleeper;
    unsigned sleeper_score;
};

struct thread {
    struct thread *next;
    struct process *process;
    int tid;
    struct held_file schedstat, stat, syscall;
    uint64_t found_ns, read_ns;
    /* The kernel's totals as last read, and those that the image started with. */
    uint64_t cpu_ns, user_ns, waiting_ns, slices, faults;
    uint64_t cpu_before_ns, user_before_ns, waiting_before_ns;
    uint64_t split_cpu_ns; /* when the kernel's split into user and system time was last read */
    char name[16];
    cpu_set_t cpus;
    uint64_t cpus_read_ns;
    bool is_active; /* it ran between the last two readings */
    bool has_runtime;
    struct pf_thread_record *record; /* NULL until it is worth one */
    uint32_t number;
    struct pf_script_thread *script; /* NULL unless it has had a stack taken in an interpreter */
    struct events *events;           /* NULL unless it is being sampled */
    uint64_t unsampled_from_ns;      /* its CPU time when it last was not worth sampling */
    /* Where it slept when it was last looked at. */
    struct proc_syscall call;
    enum pf_wall_kind wait;
    struct pf_wall *sleep;
    uint64_t sleep_slices;
};

/* A process's memory, in bytes. */
struct footprint {
    uint64_t resident, virtual, libraries;
    uint64_t unbacked;          /* resident, and in no file: anonymous or shared memory */
    uint64_t shared;            /* the latter */
    uint64_t counted_elsewhere; /* of `unbacked`, what other processes' shares cover */
    uint64_t recorded_resident; /* in its newest pf_observed_size */
};

struct process {
    struct process *next;   /* parents come before their children */
    struct process *parent; /* NULL for a task, and once the parent is gone */
    struct rank *rank;
    int pid;
    int folder; /* in /proc. It stays this process's, even if the pid is used again. */
    struct held_file stat_file, status_file, io_file;
    struct proc_stat stat;
    bool is_task, is_gone;
    bool was_waited_for;              /* by a parent that is gone too */
    bool is_described;                /* false for a task that is still a copy of slurmstepd */
    struct pf_observed_process facts; /* the job can scribble on the spool, so this is the truth */
    uint32_t number;                  /* of its record, or 0 until it is worth one */
    uint32_t pipes_read_for;          /* the number of the record that has its pipes */
    char launch[96];
    /* Until its record is made: its program, arguments and kept variables, one after another. */
    char *texts;
    size_t text_lengths[3];
    uint64_t checked_ns; /* for an exec */
    uint64_t timers_read_ns, descriptors_read_ns;
    struct footprint footprint;
    struct thread *threads; /* the main one first */
    unsigned thread_count;
    struct thread *last_running;
    struct maps *maps;
};

extern struct process *processes;

/* discovery.c */
void discovery_begin(int count, char **tasks);
void discover(void);

/* processes.c */
struct process *process_add(int pid, int folder, const struct proc_stat *stat,
                            struct process *parent, int task);
struct process *process_find(int pid);
/* Reads its stat, and starts a new image if it has called exec. False if it is gone. */
bool process_check(struct process *process);
void process_read(struct process *process);
void process_note_gap(struct process *process, enum pf_gap gap);
void processes_remove_gone(void);

/* images.c */
void image_describe(struct process *process);
/* Gives it a record if it has none. Returns its number, or 0 if there is no room. */
uint32_t image_record(struct process *process);
void image_store(struct process *process);
void image_leave_rank(struct process *process);

/* threads.c */
void threads_list(struct process *process);
void threads_read(struct process *process, bool only_new);
bool thread_record(struct thread *thread);
void threads_start_image(struct process *process);
void threads_remove(struct process *process);

/* usage.c */
void usage_begin(void);
void usage_add_orphan(const struct process *process);
void usage_record(void);
/* Sweeps of many processes are far apart. A cgroup's memory is one read, so each look has it. */
void usage_look(void);
bool usage_is_suspended(void);

/* memory.c */
void memory_read(struct process *process);
uint64_t memory_of_step(void);

/* cgroup.c */
void cgroup_find(const struct process *task);
bool cgroup_holds(int folder);
bool cgroup_memory(uint64_t *bytes);
bool cgroup_is_frozen(void);

/* sleeps.c and waits.c */
enum state { RUNNING, ASLEEP, UNKNOWN };
/* For one that is asleep, it updates `call`. */
enum state sleeps_state(struct thread *thread);
void sleeps_look(uint64_t interval_ns);
/* The total for a sleeping thread's present stack, as of a kind. NULL if it has woken. */
struct pf_wall *sleeps_total(struct thread *thread, enum pf_wall_kind kind);
enum pf_wall_kind wait_of(const struct thread *thread);
enum pf_wall_kind wait_by_channel(const struct thread *thread);
int wait_joined_thread(const struct thread *thread);

/* locks.c */
void locks_look(uint64_t interval_ns);

/* other_tools.c */
void other_tools_meet(const char *path);
bool other_tools_are_absent(struct process *process);
