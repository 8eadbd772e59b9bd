/* Walks the frames of one of CPython's threads. Runs in a signal handler. */
#include "interpreters/python.h"

#include <string.h>

enum {
    OWNED_BY_INTERPRETER = 3, /* and more: it runs no code, and marks an activation of the loop */
    REFERENCE_TAGS = 3,
    MOST_STEPS = 2 * PF_MAX_DEPTH + 2,
    LARGEST_FRAME = 128, /* of its part that is read */
};

uintptr_t pf_python_top_frame(const struct pf_python *python, struct pf_peek *peek,
                              uintptr_t state) {
    const struct pf_python_layout *at = &python->at;
    const uintptr_t frame = pf_peek_word(
        peek, at->thread_frame ? state + at->thread_frame
                               : pf_peek_word(peek, state + at->thread_cframe) + at->cframe_frame);
    /* From 3.15, a state that runs nothing still has one frame, even after it has been freed. */
    const bool is_base =
        frame && at->minor >= 15 && !pf_peek_word(peek, frame + at->frame_previous);
    return is_base ? 0 : frame;
}

static bool is_activation(const struct pf_python *python, uint64_t frame) {
    return frame >= pf_frame(python->module, python->eval.start) &&
           frame < pf_frame(python->module, python->eval.end);
}

uintptr_t pf_python_activation(const struct pf_python *python, const struct pf_unwinder *unwinder,
                               unsigned inner) {
    for (unsigned depth = 0; depth < unwinder->depth; depth++)
        if (is_activation(python, unwinder->frames[depth]) && !inner--)
            return unwinder->visited[depth].sp;
    return 0;
}

/* It gets its name later. */
static bool push_frame(const struct pf_python *python, struct pf_script_walk *walk,
                       struct pf_script_stack *stack, const unsigned char *copy) {
    const struct pf_python_layout *at = &python->at;
    if (!pf_script_push(stack, 0))
        return false;
    struct pf_python_frame *frame = &walk->python.frames[stack->depth - 1];
    *frame = (struct pf_python_frame){0};
    memcpy(&frame->code, copy + at->frame_code, sizeof frame->code);
    memcpy(&frame->instruction, copy + at->frame_instruction, sizeof frame->instruction);
    if (at->frame_copy)
        memcpy(&frame->copy, copy + at->frame_copy, sizeof frame->copy);
    frame->code &= ~(uintptr_t)REFERENCE_TAGS;
    return true;
}

/*
 * 3.8 and 3.9 keep nothing on the native stack, but have an activation for each frame. The newest
 * may have no frame yet, so they are counted from the root where both stacks reach it.
 */
static void anchor_by_count(const struct pf_python *python, const struct pf_unwinder *unwinder,
                            struct pf_script_stack *stack, unsigned first) {
    unsigned activations = 0;
    for (unsigned depth = 0; depth < unwinder->depth; depth++)
        activations += is_activation(python, unwinder->frames[depth]);
    const bool is_from_root = unwinder->is_at_root && !stack->is_cut;
    int number = is_from_root ? (int)stack->depth - (int)activations : (int)first;
    for (unsigned depth = 0; depth < unwinder->depth && number < (int)stack->depth; depth++)
        if (is_activation(python, unwinder->frames[depth]) && number++ >= (int)first)
            stack->frames[number - 1].anchor = unwinder->visited[depth].sp;
}

bool pf_python_read_frames(const struct pf_python *python, struct pf_script_walk *walk,
                           struct pf_script_stack *stack, uintptr_t state) {
    const struct pf_python_layout *at = &python->at;
    struct pf_peek *peek = &walk->peek;
    const unsigned first = stack->depth;
    uintptr_t cframe = at->thread_cframe ? pf_peek_word(peek, state + at->thread_cframe) : 0;
    uintptr_t frame = pf_python_top_frame(python, peek, state);
    const size_t frame_bytes = pf_max(at->frame_instruction + sizeof frame, at->frame_owner + 1UL);
    unsigned activations = 0;
    for (unsigned step = 0; frame; step++) {
        unsigned char copy[LARGEST_FRAME];
        if (!pf_peek_copy(peek, copy, frame, frame_bytes) || step == MOST_STEPS)
            return false;
        const unsigned owner = at->frame_owner ? copy[at->frame_owner] : 0;
        if (at->minor >= 12 && owner >= OWNED_BY_INTERPRETER) {
            pf_script_anchor(stack, frame);
            activations++;
        } else if (!push_frame(python, walk, stack, copy)) {
            break;
        } else if (cframe && (at->minor == 10 || (at->minor == 11 && owner))) {
            pf_script_anchor(stack, cframe); /* in 3.11, `owner` is whether it is an entry frame */
            cframe = pf_peek_word(peek, cframe + at->cframe_previous);
            activations++;
        }
        memcpy(&frame, copy + at->frame_previous, sizeof frame);
    }
    if (stack->depth == first) /* it is starting or ending */
        stack->depth = 0;
    else if (at->minor <= 9)
        anchor_by_count(python, walk->unwinder, stack, first);
    else
        pf_script_anchor(stack, pf_python_activation(python, walk->unwinder, activations));
    return pf_python_name_frames(python, walk, stack, first) && !peek->has_failed;
}
