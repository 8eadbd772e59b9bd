/* Where a process's spool goes, and what it records last. */
#pragma once

/* The step's folder, or the one that a user who preloads the runtime by hand has chosen. */
const char *pf_output_folder(void);

/* Brings the spool's facts up to date. By hand, it also writes the .pflw and .libmap files. */
void pf_record_last_figures(void);
