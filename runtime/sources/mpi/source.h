/* What is recorded of MPI in this process. */
#pragma once

#include "base/system.h"

extern PF_HIDDEN struct pf_mpi_recording {
    bool calls;
    bool waits; /* each operation too, with its instants */
} pf_mpi_recording;
