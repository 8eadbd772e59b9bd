/* The handler of the runtime's signal, read and set past the runtime's wrappers. */
#pragma once

#include <signal.h>
#include <stdint.h>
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
