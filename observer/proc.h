/* Reading /proc. A job chooses much of that text, so nothing in it is trusted. */
#pragma once

#include "base/system.h"
#include "base/text.h"

/* Raises the limit on descriptors as far as the observer may need. */
void proc_begin(void);

/* Each descriptor that stays open is counted. False if there are too few left. */
bool descriptors_take(int count);
void descriptors_return(int count);

/* A file that is read again and again. It is held open while there are descriptors to spare. */
struct held_file {
    int fd; /* 0 while it is closed */
};

/*
 * Reads `name` in a process's folder, or that of its thread `tid`. The text lasts until the next
 * read. NULL with errno if that fails. `held` may be NULL.
 */
const char *proc_read(struct held_file *held, int folder, int tid, const char *name);
size_t proc_length(void); /* of the last text, which may hold NULs */
void proc_release(struct held_file *held);

/* Calls `visit` for each number that names an entry of a folder, from the position `from` on. */
void proc_list(int folder, int64_t from, void (*visit)(int number, void *), void *data);

/* The number after `label`, or 0. */
uint64_t proc_field(const char *text, const char *label);

/* Reads up to `count` numbers that are separated by blanks. Returns how many there were. */
unsigned proc_numbers(const char *text, uint64_t *numbers, unsigned count);

/* /proc/PID/stat, with its times in nanoseconds. */
struct proc_stat {
    char name[16];
    char state;
    int parent, session;
    bool is_forked;  /* it has not called exec */
    bool has_reaped; /* it has waited for a child */
    uint64_t threads, faults;
    uint64_t user_ns, system_ns, children_user_ns, children_system_ns;
    uint64_t start_ticks;
    uint64_t code, stack; /* two addresses that an exec changes */
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);

/* The kernel counts CPU times in /proc in hundredths of a second. */
#define TICK_NS (10 * PF_MILLISECOND)

/* Divides an exact CPU time as the kernel's ticks do. Returns the user time. */
uint64_t user_part(uint64_t cpu_ns, const struct proc_stat *stat);

/* A line of /proc/PID/maps. */
struct proc_mapping {
    uint64_t start, end, offset, device, inode;
    bool is_readable, is_writable, is_code;
    const char *path;
};

bool proc_parse_mapping(const char *line, struct proc_mapping *mapping);

/* /proc/PID/task/TID/syscall of a thread that is asleep. */
struct proc_syscall {
    long number; /* -1 outside any */
    uint64_t arguments[6], sp, pc;
};

bool proc_parse_syscall(const char *text, struct proc_syscall *call);
