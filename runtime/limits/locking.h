#pragma once

/*
 * What mlockall does, for all but the runtime's large mappings. The kernel would count the whole
 * spool against `ulimit -l`, and fill it with pages.
 */
int pf_lock_program_memory(int flags);
