/* The runtime's start, its passage through fork, and its end. */
#pragma once

#include "core/system.h"

/* Starts the runtime, once. If anything is missing, the program runs unprofiled. */
void pf_start(void);

/* False in a child of vfork or of a bare clone, which has our memory but is not being profiled. */
bool pf_is_own_process(void);

bool pf_is_sampling(void);

/* In an automatic run, gives the process its spool file now. It must have one before a thread. */
void pf_keep_process(bool even_if_brief);

/* What the wrappers record. Without `calls`, they only forward. */
extern PF_HIDDEN struct pf_recording {
    bool calls, mpi, openmp, waits, io;
} pf_recording;
