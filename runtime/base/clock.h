/* Chooses how pf_kernel_clock reads the time: through the vDSO, or by a system call. */
#pragma once

#include <stdint.h>

/* At the runtime's start. It takes the loader's lock. */
void pf_clock_find_vdso(void);

/* The vDSO reads the CPU's counter, which a program can forbid. */
void pf_clock_leave_vdso(void);

/* The one clock that works after that: it needs no system call and no counter. 0 without a vDSO. */
uint64_t pf_coarse_now(void);
