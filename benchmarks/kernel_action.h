/* The runtime's signal and its handler, controlled past the runtime's wrappers. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef void handler_function(int, siginfo_t *, void *);

/* Returns the one before, or NULL if there was none. */
static inline handler_function *swap_handler(handler_function *handler) {
    struct {
        handler_function *handler;
        unsigned long flags;
        void (*restorer)(void);
        uint64_t mask;
    } action = {0};
    syscall(SYS_rt_sigaction, SIGURG, NULL, &action, sizeof action.mask);
    handler_function *before = action.handler;
    action.handler = handler;
    if (before)
        syscall(SYS_rt_sigaction, SIGURG, &action, NULL, sizeof action.mask);
    return before;
}

/* Starts or stops the thread's events, and with them their interrupts. */
static inline void allow_signal(bool allowed) {
    const uint64_t mask = UINT64_C(1) << (SIGURG - 1);
    prctl(allowed ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE);
    syscall(SYS_rt_sigprocmask, allowed ? SIG_UNBLOCK : SIG_BLOCK, &mask, NULL, sizeof mask);
}
