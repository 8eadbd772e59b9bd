/* A number that changes when the kernel's clock ticks, every few milliseconds. */
#pragma once

#include "base/system.h"

/* The seconds and nanoseconds of CLOCK_MONOTONIC_COARSE, in the kernel's own page. Or NULL. */
extern PF_HIDDEN const volatile uint64_t *pf_coarse_words;

/* Looks for those words, the first time. Reading them is several times as fast as the vDSO. */
void pf_coarse_clock_find(void);

uint64_t pf_coarse_stamp_by_call(void);

PF_INLINE uint64_t pf_coarse_stamp(void) {
    const volatile uint64_t *words = __atomic_load_n(&pf_coarse_words, __ATOMIC_RELAXED);
    return PF_UNLIKELY(!words) ? pf_coarse_stamp_by_call() : words[0] << 32 | words[1];
}
