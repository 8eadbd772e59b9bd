/* The sampling signal, and the signal mask as the kernel has it. Safe in a signal handler. */
#pragma once

#include <signal.h>
#include <stdint.h>

/* SIGURG is ignored by default, so a sample that arrives after exec cannot kill the new image. */
enum { PF_SAMPLE_SIGNAL = SIGURG };

static inline uint64_t pf_signal_bit(int number) {
    return UINT64_C(1) << (number - 1);
}

#define PF_SAMPLE_SIGNAL_BIT pf_signal_bit(PF_SAMPLE_SIGNAL)

/* The part of a set that the kernel uses. */
static inline uint64_t pf_signal_bits(const sigset_t *set) {
    return set->__val[0];
}

static inline void pf_signal_set_bits(sigset_t *set, uint64_t bits) {
    set->__val[0] = bits;
}

/* Around the runtime's own work outside the handler. */
uint64_t pf_signals_block(void);
void pf_signals_restore(uint64_t mask);
