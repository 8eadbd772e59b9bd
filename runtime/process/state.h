/* Whether this process is being profiled. Safe in a signal handler, but for pf_start. */
#pragma once

#include "base/system.h"

/*
 * Starts the runtime, once. If anything is missing, the program runs unprofiled. It is defined in
 * preload/, and is the one call that goes up a layer: a wrapper can run before the constructor.
 */
void pf_start(void);

/* False in a child of vfork or of a bare clone, which has our memory but is not being profiled. */
bool pf_is_own_process(void);

bool pf_is_sampling(void);

/* The same for a thread that is known to be in the own process. It makes no system call. */
bool pf_may_sample(void);

/* Whether wrappers record their calls. Otherwise they only forward. */
extern PF_HIDDEN bool pf_records_calls;

/* Makes the calling process the own one, at the start and after a fork. Returns the one before. */
int pf_become_own_process(void);

/* Returns the value before. */
bool pf_set_sampling(bool now);

/* In an automatic run, gives the process its spool file now. It must have one before a thread. */
void pf_keep_process(bool even_if_brief);

/* Whether its spool is kept however brief it is, as that of a task, an mpirun or an MPI rank is. */
bool pf_is_kept_if_brief(void);
