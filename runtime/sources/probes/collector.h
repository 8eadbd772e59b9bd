/*
 * The last process of a group becomes its collector. A child would be killed with the step, and
 * waiting for one would leave the program's other threads running after its destructors.
 */
#pragma once

#include <stdbool.h>

/*
 * Replaces the process with one that collects `folder` and exits with `exit_code`. It returns only
 * if it cannot. `python` is as in the plan. `is_in_exit` has it first finish exit's work.
 */
void pf_become_collector(const char *python, const char *folder, int exit_code, bool is_in_exit);
