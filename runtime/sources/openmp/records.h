/* The spool's records of OpenMP regions. spool/format.h has the rules for these. */
#pragma once

#include "spool/format.h"

/* One thread's part in an OpenMP parallel region. The rest of a team's time is at barriers. */
struct pf_parallel {
    uint64_t frame; /* its outlined function, or the call that starts it; written last */
    uint64_t calls;
    uint64_t work_ticks;
    uint64_t lock_ticks;
    uint64_t led; /* the calls in which it led the team, which the next three are of */
    uint64_t wall_ticks;
    uint64_t team_ticks; /* wall_ticks, times the team's size */
    uint32_t largest_team;
    uint32_t thread;
};
