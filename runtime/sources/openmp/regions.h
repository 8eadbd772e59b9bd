/* Each thread's work in each parallel region, whichever runtime tells of it. */
#pragma once

#include "base/system.h"

enum pf_openmp_mode { PF_AT_BARRIER, PF_WORKING, PF_AT_LOCK };

/*
 * The calling thread starts on its part of the region that `address` names. `team` is the team's
 * size for the thread that leads it, and 0 for the others.
 */
void pf_region_enter(uintptr_t address, unsigned team);

/* The function of the region that a wrapper is about to have libomp start, whose caller is ours. */
extern PF_THREAD_LOCAL uintptr_t pf_region_passed_on;

/* Returns the mode that ends. */
enum pf_openmp_mode pf_region_switch(enum pf_openmp_mode mode);

/* What the thread took for work since `since`, in ticks, was waiting for a lock. */
void pf_region_waited_for_lock(uint64_t since);

/* A thread of the team may still run the region's tasks after this. */
void pf_region_leave(bool led);

extern PF_HIDDEN bool pf_records_openmp;
