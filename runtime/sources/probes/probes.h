/* The life of a program that `perflow instrument` wrote. */
#pragma once

#include "sources/probes/format.h"

#include <stdbool.h>

/* NULL for any other program. It also sets the variables that the plan has defaults for. */
const struct pf_probe_plan *pf_probes_load(void);

/* Patches the code, once its calls can be recorded. */
void pf_probes_begin(void);
