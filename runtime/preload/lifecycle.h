/* Follows the process through fork and to its exit. */
#pragma once

#include "sources/probes/format.h"

#include <stdbool.h>

/* `probes` is NULL unless the program is instrumented. False if libc lacks the means. */
bool pf_follow_process(const struct pf_probe_plan *probes);
