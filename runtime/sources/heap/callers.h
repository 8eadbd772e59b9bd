/* The call path of an allocation. */
#pragma once

#include <stdint.h>

/* The stack node of whoever called the wrapper, or 0. Only for the hooks that a wrapper calls. */
uint32_t pf_heap_callers(void);
