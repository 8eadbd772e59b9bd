/* Where a thread sleeps or waits for a file. No sample says so, and `waits` must name the code. */
#pragma once

#include <stdint.h>

/* Records the caller's stack for a time that has just ended, unless it was brief. */
void pf_pause_record(uint64_t began_ns, uint64_t ended_ns);
