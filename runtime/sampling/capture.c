/* Runs in a signal handler. */
#include "sampling/capture.h"

#include "process/modules.h"
#include "process/scripts.h"

/* The depth after the frames from `depth` on that are in one module. */
static unsigned past_module(const struct pf_unwinder *unwinder, unsigned depth) {
    const unsigned first = depth;
    while (depth < unwinder->depth &&
           pf_module_of(unwinder->frames[depth]) == pf_module_of(unwinder->frames[first]))
        depth++;
    return depth;
}

PF_HOT struct pf_stack pf_capture_stack(struct pf_capture *capture, const ucontext_t *context,
                                        enum pf_capture_kind kind) {
    struct pf_unwinder *unwinder = &capture->unwinder;
    struct pf_script_walk *scripts = &capture->scripts;
    const bool has_scripts = pf_scripts_are_possible(&scripts->peek);
    if (has_scripts) {
        capture->thread.self = pf_thread_pointer();
        pf_interpreters_begin(&pf_own_interpreters, scripts, &capture->thread, unwinder);
    }
    struct pf_stack stack = {.status = pf_unwind(unwinder, &pf_own_address_space, context)};
    if (has_scripts && pf_interpreters_want_another_walk(&pf_own_interpreters, scripts))
        stack.status = pf_unwind(unwinder, &pf_own_address_space, context);
    if (has_scripts)
        stack.status = pf_interpreters_merge(&pf_own_interpreters, scripts, stack.status);
    const uint64_t *frames = has_scripts ? scripts->frames : unwinder->frames;
    const unsigned depth = has_scripts ? scripts->depth : unwinder->depth;
    stack.leaf = frames[0];
    const unsigned first =
        kind == PF_CAPTURE_SAMPLE ? 1 : past_module(unwinder, past_module(unwinder, 0));
    if (!pf_stacks_intern(&capture->memo, frames + first, depth - pf_min(first, depth),
                          &stack.path))
        stack.status = PF_STACK_ELIDED;
    return stack;
}
