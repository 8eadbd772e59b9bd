/* The process's resident and virtual size over time. Safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For a new spool. */
void pf_footprint_begin(void);

/* Takes a reading. Only one thread at a time may call it. */
void pf_footprint_update(uint64_t now, bool is_last);
