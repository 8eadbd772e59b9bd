/* The end of a call, for marked regions and instrumented functions. It needs no vector register. */
#pragma once

#include "process/ticks.h"
#include "spool/format.h"

PF_INLINE void pf_region_end(struct pf_region *record, uint64_t now, int64_t grown_bytes) {
    const uint64_t ticks = pf_ticks_between(record->began_ticks, now);
    record->began_ticks = 0;
    record->calls++;
    record->ticks += ticks;
    record->grown_bytes += grown_bytes;
    if (PF_UNLIKELY(ticks < record->least_ticks))
        record->least_ticks = ticks;
    if (PF_UNLIKELY(ticks > record->most_ticks))
        record->most_ticks = ticks;
    const __uint128_t squared = ((__uint128_t)record->squared_high << 64 | record->squared_low) +
                                (__uint128_t)ticks * ticks;
    record->squared_low = (uint64_t)squared;
    record->squared_high = (uint64_t)(squared >> 64);
}
