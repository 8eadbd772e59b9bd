/*
 * A loader that cannot find a preload says so in the job's output. So PerFlow takes itself out of
 * LD_PRELOAD for a container's launcher, and wherever its library is no longer to be found.
 */
#pragma once

#include <stdbool.h>

void pf_preload_begin(void);

/*
 * A job passed the site's preload on without its other variables, as `mpirun -x LD_PRELOAD` does.
 */
bool pf_preloaded_without_settings(void);

/* For a launcher that was started in a way that is not wrapped. Before its main. */
void pf_preload_leave_if_launcher(void);
