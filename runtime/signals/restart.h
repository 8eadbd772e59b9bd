/*
 * Keeps the runtime's handler from cutting the program's blocking calls short.
 *
 * The handler can run during a system call in two ways. A hardware counter's interrupt comes late,
 * so an overflow just before a call may signal inside it. And anyone may send a SIGURG, which the
 * program would have ignored. SA_RESTART covers most calls. For the rest, which fail with EINTR or
 * move only a part of their data, libc's function is wrapped and called again.
 */
#pragma once

#include "base/system.h"

#include <signal.h>

typedef uintptr_t pf_argument;

/* How the rest of a transfer is moved. */
enum pf_transfer { PF_NO_TRANSFER, PF_WRITES, PF_SENDS, PF_RECEIVES, PF_READS, PF_GETS_RANDOM };

/* Where the data of a transfer is. */
enum pf_buffers { PF_ONE_BUFFER, PF_IOVECS, PF_MESSAGE };

/* What a call's arguments mean. Places are counted from 1, and 0 is none. */
struct pf_blocking_call {
    uint8_t milliseconds, microseconds, timespec; /* a relative time limit */
    uint8_t remainder;                            /* gets what is left of `timespec` */
    uint8_t clock_flags;                          /* may have TIMER_ABSTIME */
    uint8_t mask;                                 /* in force during the call */
    uint8_t info;                                 /* gets the signal that the call waits for */
    uint8_t transfer, buffers, flags;
    int8_t interrupted; /* the result that means EINTR; 0 for -1 and errno */
};

enum { PF_ARGUMENTS = 7, PF_NOT_BY_NUMBER = -1 };

/* One call under way. */
struct pf_blocked {
    const struct pf_blocking_call *call;
    void *function;
    /* From place 1 on. Place 0 is PF_NOT_BY_NUMBER, or a number if `function` is libc's syscall. */
    pf_argument arguments[PF_ARGUMENTS];
    pf_argument result;
    bool was_cut; /* the runtime's handler, and no other, ran as it returned */
    uint64_t began_ns;
};

enum pf_call_state { PF_OUTSIDE_CALL, PF_IN_CALL, PF_CALL_CUT_SHORT };
extern PF_HIDDEN PF_THREAD_LOCAL volatile enum pf_call_state pf_call_state;
extern PF_HIDDEN PF_THREAD_LOCAL uintptr_t pf_call_mask; /* the address of the call's own, or 0 */

PF_INLINE void pf_blocked_attempt(struct pf_blocked *blocked) {
    typedef pf_argument w;
    const w *a = blocked->arguments;
    pf_call_mask = blocked->call->mask ? a[blocked->call->mask] : 0;
    pf_call_state = PF_IN_CALL;
    w (*function)(w, w, w, w, w, w, w) = blocked->function;
    blocked->result = a[0] == (w)PF_NOT_BY_NUMBER
                          ? function(a[1], a[2], a[3], a[4], a[5], a[6], 0)
                          : function(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
    blocked->was_cut = pf_call_state == PF_CALL_CUT_SHORT;
    pf_call_state = PF_OUTSIDE_CALL;
}

/* The place of its relative time limit, if it has one that is not zero. */
PF_INLINE unsigned pf_blocked_limit(const struct pf_blocked *blocked) {
    const struct pf_blocking_call *call = blocked->call;
    if (call->milliseconds)
        return (int)blocked->arguments[call->milliseconds] > 0 ? call->milliseconds : 0;
    if (call->clock_flags && blocked->arguments[call->clock_flags] & TIMER_ABSTIME)
        return 0;
    const unsigned place = call->microseconds | call->timespec;
    return place && blocked->arguments[place] ? place : 0;
}

/* Repeats a call for as long as it is our handler that ends it. */
void pf_blocked_repeat(struct pf_blocked *blocked);

/* The same, and then moves the rest of a transfer. `error` is errno as it was before the call. */
pf_argument pf_blocked_resume(struct pf_blocked blocked, int error);

/*
 * Makes a call as it would go without PerFlow. It is inline, because each return after a system
 * call is mispredicted, which costs more than all else here.
 */
PF_INLINE pf_argument pf_call_restarting(struct pf_blocked blocked) {
    union {
        struct timespec remainder;
        siginfo_t info;
    } lent;
    const unsigned output = blocked.call->remainder | blocked.call->info;
    if (output && !blocked.arguments[output])
        blocked.arguments[output] = (pf_argument)&lent;
    const int error = errno;
    blocked.began_ns = !blocked.call->remainder && pf_blocked_limit(&blocked) ? pf_now() : 0;
    pf_blocked_attempt(&blocked);
    if (PF_UNLIKELY(blocked.was_cut || blocked.call->info))
        return pf_blocked_resume(blocked, error);
    return blocked.result;
}

/* NULL for one that no signal cuts short, or that SA_RESTART covers. `second` is its argument. */
const struct pf_blocking_call *pf_blocking_syscall(long number, pf_argument second);

/* In the handler, for a signal that no handler of the program's will see. */
void pf_restart_after_signal(ucontext_t *context, bool is_sample);

/* Before a handler of the program's, which does interrupt the call. `context` may be NULL. */
void pf_restart_forbid(ucontext_t *context);

/* In a handler: the mask under which the signal came. A call such as ppoll has one of its own. */
uint64_t pf_restart_mask_in_force(const ucontext_t *context);

/* False where calls do not reach the wrappers: under musl, or a sanitizer that has its own. */
bool pf_restart_is_reliable(void);
