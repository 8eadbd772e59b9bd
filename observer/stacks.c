#include "stacks.h"

#include "remote_space.h"
#include "scripts.h"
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
static struct pf_script_walk scripts;
/* The stack that was unwound last. Its frames are those of either of the two above. */
static enum pf_stack_status status;
static uint64_t *frames;
static unsigned depth;
static uint32_t process_number;

static uintptr_t *register_in(ucontext_t *context, size_t offset) {
    return (uintptr_t *)((char *)context + offset);
}

static void set_unknown(void) {
    frames = unwinder.frames;
    frames[0] = PF_UNKNOWN_FRAME;
    depth = 1;
    status = PF_STACK_INCOMPLETE;
}

/* Before the native walk. Returns NULL unless the process is an interpreter. */
static struct pf_script_thread *begin_scripts(struct thread *thread) {
    struct pf_script_thread *script = scripts_thread(thread);
    unwinder.jit = NULL;
    if (script) {
        script->has_moved = false;
        pf_interpreters_begin(thread->process->maps->interpreters, &scripts, script, &unwinder);
    }
    return script;
}

static void walk(struct remote_space *remote, const ucontext_t *context) {
    const struct thread *thread = remote->thread;
    status = pf_unwind(&unwinder, &remote->space, context);
    if (thread->script && scripts.thread == thread->script &&
        pf_interpreters_want_another_walk(thread->process->maps->interpreters, &scripts))
        status = pf_unwind(&unwinder, &remote->space, context);
}

static void finish(const struct thread *thread, bool has_scripts) {
    if (has_scripts)
        status = pf_interpreters_merge(thread->process->maps->interpreters, &scripts, status);
    frames = has_scripts ? scripts.frames : unwinder.frames;
    depth = has_scripts ? scripts.depth : unwinder.depth;
    process_number = thread->process->number;
}

/* A thread that has since gone to sleep would have its work blamed on the line that sleeps. */
static bool has_moved(struct thread *thread, uint64_t since_ns) {
    const uint64_t late_ns = pf_now() - since_ns;
    return scripts_need_prompt_reads(thread->process) &&
           (late_ns > LATEST_SCRIPT_NS ||
            (late_ns > PROMPT_SCRIPT_NS && sleeps_state(thread) != RUNNING));
}

/*
 * The outer frames of a stack that is deeper than its copy are read from live memory. They change
 * the least, and they are used only if they lead on to the thread's root.
 */
bool stack_unwind_sample(struct thread *thread, const ucontext_t *context, const void *copy,
                         size_t length, uint64_t time_ns) {
    ucontext_t *registers = (ucontext_t *)context;
    if (!maps_need(thread->process)) {
        set_unknown();
        return false;
    }
    struct remote_space *remote =
        remote_space_of(thread, copy, length, *register_in(registers, pf_context_offset(PF_SP)));
    remote->fp = *register_in(registers, pf_context_offset(PF_FP));
    remote->may_read_live = true;
    struct pf_script_thread *script = begin_scripts(thread);
    walk(remote, context);
    if (status == PF_STACK_INCOMPLETE && remote->went_beyond) {
        remote->may_read_live = false;
        walk(remote, context);
    }
    if (script)
        script->has_moved = has_moved(thread, time_ns);
    finish(thread, script);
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
            walk(remote, context);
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
        set_unknown();
        return;
    }
    struct remote_space *remote =
        remote_space_of(thread, copy, copy_stack(thread, copy), thread->call.sp);
    remote->may_read_live = true;
    *register_in(&context, PF_CONTEXT_PC) = thread->call.pc;
    *register_in(&context, pf_context_offset(PF_SP)) = thread->call.sp;
    *register_in(&context, pf_context_offset(PF_FP)) = 0;
    const bool has_scripts = begin_scripts(thread);
    walk(remote, &context);
    if (status == PF_STACK_INCOMPLETE && !find_frame_pointer(remote, &context)) {
        remote->fp = *register_in(&context, pf_context_offset(PF_FP)) = 0;
        walk(remote, &context);
    }
    finish(thread, has_scripts);
}

struct stack stack_store(void) {
    static struct pf_path_memo memo;
    /* All processes share the table of stacks, and an address in no file is one process's own. */
    const uint32_t generated = PF_GENERATED_MODULES + process_number;
    for (unsigned number = 0; number < depth; number++) {
        if (!pf_module_of(frames[number]) && frames[number] != PF_UNKNOWN_FRAME &&
            generated < PF_SCRIPT_MODULE)
            frames[number] = pf_frame(generated, frames[number]);
        else if (pf_module_of(frames[number]) < PF_GENERATED_MODULES)
            remote_space_keep(frames[number]);
    }
    struct stack stack = {.leaf = frames[0], .status = status};
    if (!pf_stacks_intern(&memo, frames + 1, depth - 1, &stack.caller))
        stack.status = PF_STACK_ELIDED;
    return stack;
}
