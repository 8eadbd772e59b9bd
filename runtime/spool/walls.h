/* Totals of the time in the kernel and asleep, by thread and stack. Safe in a signal handler. */
#pragma once

#include "spool/format.h"

/* The total that equals `key` in its thread, kind, status and stack. NULL if there is no room. */
struct pf_wall *pf_wall_total(struct pf_wall key);

/* In a forked child, whose table is empty. */
void pf_walls_forget(void);
