/* perflow_mpi_rank_<N>.pflw and .libmap, for a runtime that was preloaded by hand. */
#pragma once

#include <stdint.h>

/*
 * Writes both files into `folder`. A rank's shell and helpers run this too, so a file written after
 * `since_ns` (Unix time) stays if it holds more samples.
 */
void pf_pflw_write(const char *folder, uint64_t since_ns);
