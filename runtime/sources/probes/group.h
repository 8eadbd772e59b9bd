/*
 * An instrumented program that runs without the plugin or `perflow run` does their work itself. The
 * processes of one launch on one node share a folder in the spool. Each holds a shared lock on its
 * step.facts, which the kernel drops however the process ends, and whoever can then lock it alone
 * renames the folder and has it collected. perflow.collect.groups follows the same rules.
 */
#pragma once

#include <stdbool.h>

/* Returns the folder, or NULL. */
const char *pf_group_join(const char *spec);

/* Returns the folder's new name if this process was the last, else NULL. */
const char *pf_group_leave(void);
