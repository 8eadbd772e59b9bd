/*
 * Gives a thread's time in the kernel the user stack that entered it. A timer on the thread's user
 * and system time signals as the thread returns to user mode, so no call is interrupted. Safe in a
 * signal handler.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct pf_kernel_timer {
    int timer;                                 /* the kernel's id plus one, or 0 */
    bool is_fast;                              /* it fires at each of the kernel's ticks */
    uint64_t user_ns, system_ns;               /* at its last signal */
    uint64_t judged_user_ns, judged_system_ns; /* when its rate was last chosen */
};

/* Once, before any timer starts. */
void pf_kernel_time_begin(void);

void pf_kernel_timer_start(struct pf_kernel_timer *timer);
void pf_kernel_timer_stop(struct pf_kernel_timer *timer);

/* Any thread may call it. */
void pf_kernel_timer_mute(const struct pf_kernel_timer *timer);

static inline bool pf_kernel_timer_sent(const struct pf_kernel_timer *timer,
                                        const siginfo_t *info) {
    return info->si_code == SI_TIMER && info->si_timerid + 1 == timer->timer;
}

/* For one of its signals: the system time that the interrupted stack stands for, or 0. */
uint64_t pf_kernel_timer_tick(struct pf_kernel_timer *timer);
