/* What the spool says of a process image besides its samples: who it is and how it was started. */
#pragma once

#include "grammar/spec.h"

void pf_facts_record(const struct pf_spec *spec, const char *spec_text);

/* In a forked child, whose spool starts with its parent's facts. */
void pf_facts_after_fork(int parent_pid);

/* Whether its program is Python, R, Java or the like. */
bool pf_is_interpreter(void);

/* Whether it may load MPI later: it is an interpreter or one of several ranks; `strongly`, both. */
bool pf_may_load_mpi(bool strongly);
