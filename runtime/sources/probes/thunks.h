/* Between a stub and C. A stub may be anywhere in a function, so every register is in use. */
#pragma once

#include "base/system.h"

/* Each keeps the flags and the general registers around the function of calls.h with its name. */
typedef void pf_thunk(void);
pf_thunk pf_enter_thunk, pf_exit_thunk, pf_resume_thunk, pf_iterate_thunk, pf_cover_thunk;

/* Saves the other registers too, around code that is compiled as usual. */
void pf_with_vectors_saved(void (*function)(void *), void *argument);

/* On x86-64, the bytes that XSAVE needs, or 0 without it. On aarch64, whether there is SVE. */
extern PF_HIDDEN uint64_t pf_vector_state;
