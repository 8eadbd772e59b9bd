/* Follows each thread from its start to its end. */
#pragma once

/* For the thread that starts the runtime. */
void pf_threads_begin(void);
