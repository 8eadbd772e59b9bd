/* A process's memory: which binaries are where in it, and reading from it. */
#pragma once

#include "binaries.h"

/* The parts of its binaries that cannot be written to, by address. */
struct maps {
    uint64_t id; /* no other process's maps, and no earlier ones, have the same */
    uint64_t read_ns, cost_ns;
    uint64_t libraries; /* their size when these were read */
    uintptr_t loader;   /* the address of ld.so, once that has been looked for */
    bool is_stale;
    bool was_in_vain; /* the last reading did not find the address that it was for */
    size_t count;
    struct mapping *mappings;
    struct pf_interpreters *interpreters; /* NULL unless one is among them */
    struct pf_span gil;                   /* Python's, once it has been looked for */
};

/* Reads them if there are none, or they are stale. False if they cannot be had. */
bool maps_need(struct process *process);

/* In a sweep: reads them if libraries have come or gone, and there is credit. */
void maps_keep_current(struct process *process);

/* For an address of code that they do not have. Returns whether they were read again. */
bool maps_look_for(struct process *process, uintptr_t address);

struct mapping *maps_find(const struct process *process, uintptr_t address);
void maps_drop(struct process *process);

/* A process whose main thread has ended has its memory only under its other threads' ids. */
int live_tid(const struct process *process);

/* Copy `length` bytes, all or none. The thread is not disturbed. */
bool read_process(const struct process *process, void *to, uintptr_t from, size_t length);
bool read_live(const struct thread *thread, void *to, uintptr_t from, size_t length);

/* As pf_image_fingerprint, of a loaded binary and of an open one. */
uint64_t fingerprint_in(const struct process *process, uintptr_t header);
uint64_t fingerprint_of_file(int fd);
