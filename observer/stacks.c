#include "stacks.h"

#include "remote_space.h"
#include "spool/stacks.h"
#include "unwind/unwind.h"

#include <string.h>
#include <sys/uio.h>

enum {
    WORD = 8,
    PAGE = 4096,
    SLEEPER_COPY = 2 * PAGE,
    /* In the search for a sleeping thread's frame pointer. */
    LARGEST_FRAME = 256 * 1024,
    MOST_TRIES = 12,
};

static struct pf_unwinder unwinder;
static enum pf_stack_status status;

static uintptr_t *register_in(ucontext_t *context, size_t offset) {
    return (uintptr_t *)((char *)context + offset);
}

static void set_unknown(uintptr_t pc) {
    unwinder.depth = 1;
    unwinder.frames[0] = pf_frame(0, pc);
    status = PF_STACK_INCOMPLETE;
}

/*
 * The outer frames of a stack that is deeper than its copy are read from live memory. They change
 * the least, and they are used only if they lead on to the thread's root.
 */
bool stack_unwind_sample(struct thread *thread, const ucontext_t *context, const void *copy,
                         size_t length) {
    ucontext_t *registers = (ucontext_t *)context;
    if (!maps_need(thread->process)) {
        set_unknown(*register_in(registers, PF_CONTEXT_PC));
        return false;
    }
    struct remote_space *remote =
        remote_space_of(thread, copy, length, *register_in(registers, pf_context_offset(PF_SP)));
    remote->fp = *register_in(registers, pf_context_offset(PF_FP));
    remote->may_read_live = true;
    status = pf_unwind(&unwinder, &remote->space, context);
    if (status == PF_STACK_INCOMPLETE && remote->went_beyond) {
        remote->may_read_live = false;
        status = pf_unwind(&unwinder, &remote->space, context);
    }
    return remote->went_beyond;
}

/* Where the call before a return address leads, or 0 if that is in a register or in memory. */
static uintptr_t direct_target(const unsigned char before[8], uintptr_t address) {
    int32_t field;
    memcpy(&field, before + 4, sizeof field);
#ifdef __x86_64__
    return before[3] == 0xe8 ? address + (uintptr_t)(intptr_t)field : 0;
#else
    const intptr_t words = (int32_t)((uint32_t)field << 6) >> 6;
    return (before[7] & 0xfc) == 0x94 ? address - 4 + (uintptr_t)words * 4 : 0;
#endif
}

/* Whether a frame record at `fp` has a return address, which with a `callee` is from a call of it.
 */
static bool may_be_frame(struct remote_space *remote, struct pf_window *window, uintptr_t fp,
                         uintptr_t callee, bool *has_ended) {
    uintptr_t address;
    unsigned char before[8];
    *has_ended = !pf_window_read(window, fp + WORD, &address, WORD);
    address = *has_ended ? 0 : pf_code_address(address);
    return maps_find(remote->thread->process, address - sizeof before) &&
           remote->space.read(&remote->space, before, address - sizeof before, sizeof before) &&
           pf_ends_in_call(before) && (!callee || direct_target(before, address) == callee);
}

/*
 * /proc gives a sleeping thread's stack pointer, and not its frame pointer. Where the walk needs
 * that, the stack is searched for the frame record that it points to. A frame's variables can hold
 * stale records of earlier calls, so one from a direct call of this very function is preferred.
 */
static bool find_frame_pointer(struct remote_space *remote, ucontext_t *context) {
    static struct pf_window window;
    const uintptr_t sp = (unwinder.last_sp + WORD - 1) & -(uintptr_t)WORD;
    const uint32_t module = remote->space.module_at(&remote->space, unwinder.last_pc - 1);
    struct pf_fde fde = {0};
    pf_window_open(&window, &remote->space);
    const bool is_known = module && pf_fde_find(&window, remote->space.modules[module].frame_index,
                                                unwinder.last_pc - 1, &fde);
    unsigned tries = 0;
    for (int pass = !is_known; pass < 2; pass++) {
        bool has_ended = false;
        for (uintptr_t fp = sp; fp - sp < LARGEST_FRAME && !has_ended && tries < MOST_TRIES;
             fp += WORD) {
            if (!may_be_frame(remote, &window, fp, pass ? 0 : fde.start, &has_ended))
                continue;
            tries++;
            remote->fp = *register_in(context, pf_context_offset(PF_FP)) = fp;
            status = pf_unwind(&unwinder, &remote->space, context);
            if (status != PF_STACK_INCOMPLETE)
                return true;
        }
    }
    return false;
}

/* As much as is mapped. The kernel stops at the first page that is not. */
static size_t copy_stack(const struct thread *thread, void *copy) {
    const struct iovec local = {copy, SLEEPER_COPY - thread->call.sp % PAGE};
    const struct iovec remote = {(void *)thread->call.sp, local.iov_len};
    const long length = pf_syscall(process_vm_readv, thread->tid, &local, 1, &remote, 1, 0);
    return length > 0 ? (size_t)length : 0;
}

void stack_unwind_sleeper(struct thread *thread) {
    static unsigned char copy[SLEEPER_COPY];
    static ucontext_t context;
    if (!maps_need(thread->process)) {
        set_unknown(thread->call.pc);
        return;
    }
    struct remote_space *remote =
        remote_space_of(thread, copy, copy_stack(thread, copy), thread->call.sp);
    remote->may_read_live = true;
    *register_in(&context, PF_CONTEXT_PC) = thread->call.pc;
    *register_in(&context, pf_context_offset(PF_SP)) = thread->call.sp;
    *register_in(&context, pf_context_offset(PF_FP)) = 0;
    status = pf_unwind(&unwinder, &remote->space, &context);
    if (status != PF_STACK_INCOMPLETE || find_frame_pointer(remote, &context))
        return;
    remote->fp = *register_in(&context, pf_context_offset(PF_FP)) = 0;
    status = pf_unwind(&unwinder, &remote->space, &context);
}

struct stack stack_store(void) {
    static struct pf_path_memo memo;
    struct stack stack = {.leaf = unwinder.frames[0], .status = status};
    for (unsigned depth = 0; depth < unwinder.depth; depth++)
        remote_space_keep(unwinder.frames[depth]);
    if (!pf_stacks_intern(&memo, unwinder.frames + 1, unwinder.depth - 1, &stack.caller))
        stack.status = PF_STACK_ELIDED;
    return stack;
}
