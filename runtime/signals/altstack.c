/* Runs in a signal handler. */
#include "signals/altstack.h"

#include "base/libc.h"
#include "base/memory.h"
#include "base/system.h"
#include "process/state.h"
#include "sampling/threads.h"
#include "signals/signals.h"

enum {
    AUTODISARM = INT32_MIN, /* SS_AUTODISARM, which libc's headers lack */
    /* The saved vector registers need this alignment. */
    FRAME_ALIGNMENT = 64,
    /* What the handler needs below the kernel's frame, with a margin. */
    SAMPLE_BYTES = 12 * 1024,
#ifdef __x86_64__
    LEAST_BYTES = 2048, /* the kernel's MINSIGSTKSZ */
    RED_ZONE = 128,
#else
    LEAST_BYTES = 5120,
    RED_ZONE = 0,
#endif
};

static PF_THREAD_LOCAL char *ours; /* NULL if the kernel has the program's */
static PF_THREAD_LOCAL stack_t programs;

static bool is_on(const void *start, size_t size, uintptr_t sp) {
    return sp > (uintptr_t)start && sp - (uintptr_t)start <= size;
}

void pf_altstack_begin(char *memory) {
    const stack_t stack = {.ss_sp = memory, .ss_size = PF_ALTSTACK_BYTES};
    if (pf_syscall(sigaltstack, &stack, &programs) == 0)
        ours = memory;
}

bool pf_altstack_end(void) {
    stack_t old;
    if (!ours)
        return true;
    programs.ss_flags = programs.ss_size ? 0 : SS_DISABLE;
    if (pf_syscall(sigaltstack, &programs, &old) != 0)
        return false;
    if (old.ss_size && old.ss_sp != ours) /* it was set past libc, and stays */
        pf_syscall(sigaltstack, &old, NULL);
    ours = NULL;
    return true;
}

static int refusal(const stack_t *stack, bool is_in_use) {
    if (is_in_use)
        return EPERM;
    if (stack->ss_flags != 0 && stack->ss_flags != SS_DISABLE && stack->ss_flags != SS_ONSTACK)
        return EINVAL;
    return stack->ss_flags != SS_DISABLE && stack->ss_size < LEAST_BYTES ? ENOMEM : 0;
}

/* Such a stack is armed again as its handler returns, which only the kernel sees. */
bool pf_altstack_cannot_share(const stack_t *stack) {
    return ours && stack && !pf_would_fault((uintptr_t)stack) && stack->ss_flags & AUTODISARM;
}

bool pf_altstack_change(const stack_t *stack, stack_t *old, int *result) {
    if (!ours)
        return false;
    *result = -1;
    if ((stack && pf_would_fault((uintptr_t)stack)) || (old && pf_would_fault((uintptr_t)old))) {
        errno = EFAULT;
        return true;
    }
    if (stack && !pf_is_own_process()) {
        ours = pf_has_stepped_aside ? NULL : ours;
        return false;
    }
    stack_t before = programs;
    const bool is_in_use =
        is_on(before.ss_sp, before.ss_size, (uintptr_t)__builtin_frame_address(0));
    before.ss_flags = is_in_use ? SS_ONSTACK : before.ss_size ? 0 : SS_DISABLE;
    const int error = stack ? refusal(stack, is_in_use) : 0;
    if (error) {
        errno = error;
        return true;
    }
    if (stack) {
        const uint64_t mask = pf_signals_block();
        programs = stack->ss_flags == SS_DISABLE ? (stack_t){0} : *stack;
        pf_signals_restore(mask);
    }
    if (old)
        *old = before;
    *result = 0;
    return true;
}

PF_HOT bool pf_altstack_has_room(const ucontext_t *context) {
    const stack_t *stack = &context->uc_stack;
    return !is_on(stack->ss_sp, pf_min(stack->ss_size, SAMPLE_BYTES), (uintptr_t)context);
}

/* Whether unbroken memory leads from `sp` up to the top of the thread's stack. */
static bool is_on_thread_stack(uintptr_t sp) {
    const struct pf_stack_bounds *bounds = &pf_this_sampler()->capture.unwinder.bounds;
    if (sp >= bounds->low)
        return sp < bounds->high;
    const int saved = errno;
    const uintptr_t page = sp & -pf_page_bytes();
    const bool is_mapped = pf_syscall(msync, page, bounds->low - page, MS_ASYNC) == 0;
    errno = saved;
    return is_mapped;
}

/*
 * The address below which the kernel would have put the frame. It is 0 for a frame that stays: one
 * that would overflow the program's alternate stack, or land on a coroutine's, which is often
 * small.
 */
static uintptr_t program_top(uintptr_t sp, bool wants_altstack, size_t frame_bytes) {
    const bool is_nested = is_on(programs.ss_sp, programs.ss_size, sp);
    if (!is_nested && !(wants_altstack && programs.ss_size))
        return is_on_thread_stack(sp) ? sp - RED_ZONE : 0;
    const uintptr_t bottom = (uintptr_t)programs.ss_sp;
    const uintptr_t top = is_nested ? sp - RED_ZONE : bottom + programs.ss_size;
    return top >= bottom + frame_bytes + FRAME_ALIGNMENT ? top : 0;
}

/* The frame has one pointer into itself, to the saved vector registers. */
static void adjust_pointer(ucontext_t *context, uintptr_t distance) {
#ifdef __x86_64__
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (void *)((uintptr_t)context->uc_mcontext.fpregs + distance);
#else
    enum { EXTRA_CONTEXT = 0x45585401 };
    struct record {
        uint32_t magic, size;
        uint64_t data; /* of an extra_context */
    } *record = (void *)context->uc_mcontext.__reserved;
    for (; record->size; record = (void *)((char *)record + record->size))
        if (record->magic == EXTRA_CONTEXT)
            record->data += distance;
#endif
}

void pf_altstack_move_frame(struct pf_delivery *delivery, bool wants_altstack) {
    const uintptr_t context = (uintptr_t)delivery->context;
    const uintptr_t sp = *(const uintptr_t *)(context + pf_context_offset(PF_SP));
    if (!ours || !is_on(ours, PF_ALTSTACK_BYTES, context) || is_on(ours, PF_ALTSTACK_BYTES, sp))
        return;
    /* On x86-64 the frame starts with the address that the handler returns to. */
    const uintptr_t start = context - PF_SIGNAL_CONTEXT - (PF_HAS_LINK_REGISTER ? 0 : sizeof sp);
    const uintptr_t end = (uintptr_t)ours + PF_ALTSTACK_BYTES;
    const uintptr_t top = program_top(sp, wants_altstack, end - start);
    if (!top)
        return;
    const uintptr_t distance = (top & -(uintptr_t)FRAME_ALIGNMENT) - end;
    /* Not by memcpy, since a sanitizer's would check the copy against stack frames long gone. */
    for (uintptr_t at = start; at < end; at += sizeof at)
        *(volatile uintptr_t *)(at + distance) = *(const volatile uintptr_t *)at;
    delivery->info = (siginfo_t *)((uintptr_t)delivery->info + distance);
    delivery->context = (ucontext_t *)(context + distance);
    adjust_pointer(delivery->context, distance);
}
