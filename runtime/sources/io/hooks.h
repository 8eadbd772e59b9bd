/*
 * What libperflow_io.so, which holds only wrappers, asks of the runtime. The two are installed
 * together, and a job keeps the pair that it started with.
 */
#pragma once

#include "sources/io/records.h"

#include <stdbool.h>

enum {
    PF_IO_HOOKS_VERSION = 2,
    PF_FILE_UNREAD = 99, /* gives back a byte that was read */
    PF_FILE_SLEEP = 100  /* no file call, and of interest to `waits` */
};

struct pf_io_call {
    const uintptr_t *frame; /* the wrapper's */
    unsigned kind;          /* a pf_file_call */
    bool is_stdio;
    int fd;           /* or the folder that `path` starts from */
    const char *path; /* NULL for a call on a descriptor */
    bool is_copy;     /* it writes what it reads from `source` */
    int source;
    /* The runtime's own. */
    struct pf_file *file;
    struct pf_timed_thread *timed;
    bool switched;
    uint64_t began_ticks;
};

struct pf_io_hooks {
    unsigned version;
    /* If it returns true, `end` must follow the call. */
    bool (*begin)(struct pf_io_call *call);
    /* `amount` is the bytes moved, or the new descriptor, or 0; it is negative after a failure. */
    void (*end)(struct pf_io_call *call, int64_t amount);
    /* These descriptors are closed, or mean something else now. */
    void (*forget)(unsigned first, unsigned last);
};

const struct pf_io_hooks *perflow_io_hooks(void);
