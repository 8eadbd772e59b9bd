/*
 * What the site asks of this process, and what the step's processes count together. Without the
 * plugin there is no step, and no limit. All but admission is safe in a signal handler.
 */
#pragma once

#include "grammar/spec.h"

/* Joins the step in `folder`, and caps `spec`. */
void pf_step_join(const char *folder, struct pf_spec *spec);

/* Whether the site's kill switch is on, or it excludes a program. If so, the step takes note. */
bool pf_step_is_stopped(void);
bool pf_step_excludes(const char *program);

/* The job uses the hardware counters itself, so an automatic run must not. */
void pf_step_leave_counters(void);
bool pf_step_leaves_counters(void);

/* Joins, and returns false if this program is to be left alone. */
bool pf_step_admits(const char *folder, struct pf_spec *spec);

bool pf_step_is_automatic(void);

/* Has an automatic step stored however brief it is, as one that was asked for would be. */
void pf_step_keep(const char *folder);

/* Whether a program is one that starts containers. If so, the step takes note. */
bool pf_step_meets_container(const char *program);

/* Takes bytes from the step's room in the spool, or gives them back. False if there are too few. */
bool pf_step_spend(int64_t bytes);

bool pf_step_has_room(int64_t bytes);

void pf_step_count_files(int change);

/* In an automatic run: whether a process of this age is so far only worth counting. */
bool pf_step_is_brief(uint64_t age_ns);
void pf_step_count_brief(void);
