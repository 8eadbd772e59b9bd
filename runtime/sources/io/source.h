/* What is recorded of file calls in this process. */
#pragma once

#include "base/system.h"

extern PF_HIDDEN struct pf_io_recording {
    bool files;  /* with `io` */
    bool pauses; /* with `waits`: the stacks of sleeps and of long file calls */
} pf_io_recording;
