/* The runtime's start, its passage through fork, and its end. */
#pragma once

#include "core/system.h"
#include "spool/format.h"

/* Starts the runtime, once. If anything is missing, the program runs unprofiled. */
void pf_start(void);

/* False in a child of vfork or of a bare clone, which has our memory but is not being profiled. */
bool pf_is_own_process(void);

bool pf_is_sampling(void);

/* The same for a thread that is known to be in the own process. It makes no system call. */
bool pf_may_sample(void);

/*
 * For a process in which the runtime cannot be harmless. It stops for good, gives the kernel the
 * program's own handlers, and makes no further system call. `reason` is shown in the report.
 */
void pf_step_aside(enum pf_process_flag reason);

/* After the program has changed its limit on address space. */
void pf_fit_address_space(void);

/* In an automatic run, gives the process its spool file now. It must have one before a thread. */
void pf_keep_process(bool even_if_brief);

/* What the wrappers record. Without `calls`, they only forward. */
extern PF_HIDDEN struct pf_recording {
    bool calls, mpi, openmp, waits, io;
} pf_recording;
