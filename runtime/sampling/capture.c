/* Runs in a signal handler. */
#include "sampling/capture.h"

#include "process/modules.h"

/* The depth after the frames from `depth` on that are in one module. */
static unsigned past_module(const struct pf_unwinder *unwinder, unsigned depth) {
    const unsigned first = depth;
    while (depth < unwinder->depth &&
           (unwinder->frames[depth] ^ unwinder->frames[first]) >> PF_ADDRESS_BITS == 0)
        depth++;
    return depth;
}

PF_HOT struct pf_stack pf_capture_stack(struct pf_capture *capture, const ucontext_t *context,
                                        enum pf_capture_kind kind) {
    struct pf_unwinder *unwinder = &capture->unwinder;
    struct pf_stack stack = {.status = pf_unwind(unwinder, &pf_own_address_space, context)};
    stack.leaf = unwinder->frames[0];
    const unsigned first =
        kind == PF_CAPTURE_SAMPLE ? 1 : past_module(unwinder, past_module(unwinder, 0));
    if (!pf_stacks_intern(&capture->memo, unwinder->frames + first, unwinder->depth - first,
                          &stack.path))
        stack.status = PF_STACK_ELIDED;
    return stack;
}
