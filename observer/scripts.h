/* The interpreters in the step's processes. */
#pragma once

#include "interpreters/interpreters.h"
#include "observer.h"

/* How long after a sample its thread's script may be read: in any case, and if it still runs. */
enum { PROMPT_SCRIPT_NS = 100 * 1000, LATEST_SCRIPT_NS = 10 * 1000 * 1000 };

/* After its maps were read: looks for interpreters among its binaries. */
void scripts_examine(struct process *process);

/* Whether it has one whose frames are on the heap, and so are not in a sample's copy of the stack.
 */
bool scripts_need_prompt_reads(const struct process *process);

/* NULL unless the thread's process has an interpreter. */
struct pf_script_thread *scripts_thread(struct thread *thread);

/* Adds `interval_ns` to the threads that wait for Python's GIL now. */
void scripts_look_at_gil(uint64_t interval_ns);
