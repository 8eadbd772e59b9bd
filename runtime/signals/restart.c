/* Runs in a signal handler, and in the program's. */
#include "signals/restart.h"

#include "base/memory.h"
#include "base/objects.h"
#include "base/system.h"
#include "sampling/pacer.h"
#include "signals/signals.h"
#include "signals/transfers.h"
#include "unwind/machine.h"

#include <string.h>

PF_THREAD_LOCAL volatile enum pf_call_state pf_call_state;
PF_THREAD_LOCAL uintptr_t pf_call_mask;

static bool is_after_syscall(const ucontext_t *context) {
#ifdef __x86_64__
    /* The instruction leaves its return address in rcx. */
    return context->uc_mcontext.gregs[REG_RCX] == context->uc_mcontext.gregs[REG_RIP];
#else
    uint32_t instruction = 0;
    return pf_copy(&instruction, context->uc_mcontext.pc - 4, 4) && instruction == 0xd4000001;
#endif
}

/*
 * For a call that went past the wrappers. The kernel has overwritten the call's number with the
 * result, but the instruction before mostly has it. On aarch64 the first argument is lost instead,
 * and nothing has that.
 */
static void rewind_bare_call(ucontext_t *context) {
#ifdef __x86_64__
    greg_t *registers = context->uc_mcontext.gregs;
    struct __attribute__((packed)) {
        uint8_t move_to_eax;
        uint32_t number;
        uint16_t syscall;
    } code;
    if (registers[REG_RAX] == -EINTR && is_after_syscall(context) &&
        pf_copy(&code, (uintptr_t)registers[REG_RIP] - sizeof code, sizeof code) &&
        code.move_to_eax == 0xb8 && code.syscall == 0x050f && pf_blocking_syscall(code.number, 0)) {
        registers[REG_RAX] = code.number;
        registers[REG_RIP] -= (greg_t)sizeof code.syscall;
    }
#else
    (void)context;
#endif
}

PF_HOT void pf_restart_after_signal(ucontext_t *context, bool is_sample) {
    /* A sample comes as the call begins, so a rewound call may take its whole time limit again. */
    if (pf_call_state == PF_OUTSIDE_CALL && is_sample)
        rewind_bare_call(context);
    else if (pf_call_state == PF_IN_CALL && is_after_syscall(context))
        pf_call_state = PF_CALL_CUT_SHORT;
}

void pf_restart_forbid(ucontext_t *context) {
    pf_call_state = PF_OUTSIDE_CALL;
#ifdef __x86_64__
    /* A sample may be delivered as this handler returns. It must not take the EINTR for its own. */
    if (context && context->uc_mcontext.gregs[REG_RAX] == -EINTR && is_after_syscall(context))
        context->uc_mcontext.gregs[REG_RCX] = 0; /* which the system call has clobbered anyway */
#else
    (void)context;
#endif
}

uint64_t pf_restart_mask_in_force(const ucontext_t *context) {
    const int saved = errno;
    uint64_t mask;
    const bool has_own = pf_call_state != PF_OUTSIDE_CALL && pf_call_mask &&
                         pf_context_result(context) == -EINTR && is_after_syscall(context) &&
                         pf_copy(&mask, pf_call_mask, sizeof mask);
    errno = saved;
    return has_own ? mask : pf_signal_bits(&context->uc_sigmask);
}

static bool intercepts_calls(const struct pf_object *object, void *unused) {
    (void)unused;
    const void *own = pf_object_symbol(object, "nanosleep");
    return own && own != PF_IN_LIBC("nanosleep") && !strstr(object->soname, "libperflow_") &&
           !strstr(object->soname, "libpthread");
}

bool pf_restart_is_reliable(void) {
    return pf_is_glibc() && !pf_objects_visit(intercepts_calls, NULL);
}

static bool must_repeat(const struct pf_blocked *blocked) {
    const struct pf_blocking_call *call = blocked->call;
    const int result = (int)blocked->result;
    if (call->info && result == PF_SAMPLE_SIGNAL) /* it waited for signals, and took a sample */
        return pf_pacer_sent((const siginfo_t *)blocked->arguments[call->info]);
    if (call->interrupted && blocked->arguments[0] == (pf_argument)PF_NOT_BY_NUMBER)
        return blocked->was_cut && result == call->interrupted;
    return blocked->was_cut && result == -1 && errno == EINTR;
}

static uint64_t units_left(uint64_t units, uint64_t unit_ns, uint64_t passed_ns) {
    return units - pf_min(units, passed_ns / unit_ns); /* rounded up, so no call ends early */
}

static struct timespec time_left(struct timespec limit, uint64_t passed_ns) {
    limit.tv_sec -= (time_t)(passed_ns / PF_SECOND);
    limit.tv_nsec -= (long)(passed_ns % PF_SECOND);
    if (limit.tv_nsec < 0)
        limit = (struct timespec){limit.tv_sec - 1, limit.tv_nsec + (long)PF_SECOND};
    return limit.tv_sec < 0 ? (struct timespec){0} : limit;
}

void pf_blocked_repeat(struct pf_blocked *blocked) {
    if (!must_repeat(blocked))
        return;
    /* The kernel has read the arguments by now, so their pointers are sound. */
    const struct pf_blocking_call *call = blocked->call;
    pf_argument *arguments = blocked->arguments;
    const unsigned place = pf_blocked_limit(blocked);
    const pf_argument limit = arguments[place];
    /* A SIGURG that the program blocks has been held. The call's own mask may let it through. */
    const sigset_t *mask = call->mask ? (const sigset_t *)arguments[call->mask] : NULL;
    const bool opens = mask && !(pf_signal_bits(mask) & PF_SAMPLE_SIGNAL_BIT);
    const bool was_masked = opens && pf_signal_set_masked(false);
    struct timespec left;
    do {
        const uint64_t passed_ns = pf_now() - blocked->began_ns;
        if (place && call->timespec) {
            left = call->remainder ? *(const struct timespec *)arguments[call->remainder]
                                   : time_left(*(const struct timespec *)limit, passed_ns);
            arguments[place] = (pf_argument)&left;
        } else if (place) {
            arguments[place] =
                units_left((unsigned)limit, call->milliseconds ? PF_MILLISECOND : 1000, passed_ns);
        }
        pf_blocked_attempt(blocked);
    } while (must_repeat(blocked));
    arguments[place] = limit;
    if (was_masked)
        pf_signal_set_masked(true);
}

pf_argument pf_blocked_resume(struct pf_blocked blocked, int error) {
    pf_blocked_repeat(&blocked);
    if ((int)blocked.result == -1)
        return blocked.result;
    if (blocked.was_cut && blocked.call->transfer && blocked.result)
        blocked.result = pf_transfer_rest(blocked.call, blocked.arguments, blocked.result);
    errno = error;
    return blocked.result;
}
