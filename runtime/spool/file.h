/* This image's spool file, as a name on the disk. All but placing is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What its name ends in. The observer sets its own. */
extern const char *pf_spool_suffix;

void pf_spool_file_place(const char *folder);

/* Returns a descriptor of a new, sparse file, or -1. */
int pf_spool_file_create(uint64_t size);

void pf_spool_file_remove(void);

/*
 * Removes it, unless a collector has locked the folder. A process can outlive its step, and the
 * collector opens each file more than once.
 */
bool pf_spool_file_withdraw(void);

bool pf_spool_file_is_gone(void);
