/* For a process in which the runtime cannot be harmless. */
#pragma once

#include "spool/format.h"

#include <stdbool.h>

/*
 * Stops the runtime for good, and gives the kernel the program's own handlers. It makes no further
 * system call. `reason` is shown in the report.
 */
void pf_step_aside(enum pf_process_flag reason);

/* Set if it stopped this process's recording. The spool's facts can still take the exit code. */
extern bool pf_owes_exit_code;
