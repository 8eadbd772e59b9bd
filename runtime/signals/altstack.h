/*
 * A thread has one alternate signal stack, and a sample needs it: the program's stack may be a
 * small coroutine's, and its own alternate stack may be small or in use. So the kernel has the
 * runtime's, and the program's exists only here. Safe in a signal handler.
 */
#pragma once

#include "sampling/threads.h"
#include "unwind/machine.h"

typedef void pf_signal_handler(int, siginfo_t *, void *);

/* A signal, as a handler of the runtime's was given it. */
struct pf_delivery {
    int number;
    siginfo_t *info;
    ucontext_t *context;
    void *return_address;
    bool is_from_kernel; /* and not from a function that calls the handler */
};

/* In the handler itself. */
#define PF_DELIVERY(number, info, context)                                                         \
    ((struct pf_delivery){number, info, context, __builtin_return_address(0),                      \
                          (char *)(context) == (char *)__builtin_dwarf_cfa() + PF_SIGNAL_CONTEXT})

/* For the calling thread, with its signals blocked. `memory` is aligned to a page. */
void pf_altstack_begin(char *memory);

/* Gives the kernel the program's own. False while the thread is running on the runtime's. */
bool pf_altstack_end(void);

/* Whether the runtime must step aside before the program sets this stack. */
bool pf_altstack_cannot_share(const stack_t *stack);

/* What sigaltstack does. Returns false if the call is the kernel's to answer. */
bool pf_altstack_change(const stack_t *stack, stack_t *old, int *result);

/* False if a sample has arrived on a small stack that the program has set past libc. */
bool pf_altstack_has_room(const ucontext_t *context);

/* Copies the kernel's frame to where the kernel would have put it without PerFlow. */
void pf_altstack_move_frame(struct pf_delivery *delivery, bool wants_altstack);

/* Starts a handler on that frame as the kernel does, with `mask` blocked. In enter.S. */
__attribute__((noreturn)) void pf_enter_handler(int number, siginfo_t *info, void *context,
                                                pf_signal_handler *handler, uint64_t mask,
                                                void *return_address);
