/* Walks the frames of one of CPython's threads, and names them. Runs in a signal handler. */
#include "interpreters/python.h"

enum {
    OWNED_BY_INTERPRETER = 3, /* and more: it runs no code, and marks an activation of the loop */
    REFERENCE_TAGS = 3,
    MOST_STEPS = 2 * PF_MAX_DEPTH + 2,
    CHECKED_BYTES = 64,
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

/* The interpreter makes only compact strings for code, whose characters follow their header. */
static struct pf_text text_at(const struct pf_python *python, struct pf_peek *peek,
                              uintptr_t member) {
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    const struct pf_python_layout *at = &python->at;
    const uintptr_t text = pf_peek_word(peek, member);
    const unsigned shift = at->is_free_threaded && at->minor >= 14 ? 8 : 2;
    const unsigned state = (unsigned)pf_peek_int(peek, text + at->text_state) >> shift;
    const unsigned width = state & KIND;
    peek->has_failed |= pf_peek_word(peek, text + at->object_type) != python->text_type ||
                        !(state & COMPACT) || (width != 1 && width != 2 && width != 4);
    return (struct pf_text){text + (state & ASCII ? at->text_ascii : at->text_wide),
                            width * pf_peek_word(peek, text + at->object_size), width, NULL};
}

static uint64_t hash_end(struct pf_peek *peek, uint64_t hash, struct pf_text text) {
    const size_t skipped = (text.bytes - pf_min(text.bytes, CHECKED_BYTES)) & -sizeof hash;
    return pf_peek_hash(peek, hash + skipped, text.address + skipped, text.bytes - skipped);
}

/*
 * A freed function's addresses are all used again at once, by the next that `exec` makes. From 3.12
 * each has a number of its own. Before, only its name and its file tell it from the last.
 */
static uint64_t key_of(const struct pf_python *python, struct pf_script_walk *walk,
                       uintptr_t code) {
    const struct pf_python_layout *at = &python->at;
    struct pf_peek *peek = &walk->peek;
    const uint64_t key =
        pf_hash_in(pf_hash_in(walk->salt, code), pf_peek_word(peek, code + at->code_lines));
    const int32_t version = at->code_version ? pf_peek_int(peek, code + at->code_version) : 0;
    if (version)
        return pf_hash_in(key, (uint32_t)version);
    const uint64_t named = hash_end(peek, key, text_at(python, peek, code + at->code_name));
    return pf_hash_in(hash_end(peek, named, text_at(python, peek, code + at->code_file)),
                      (uint32_t)pf_peek_int(peek, code + at->code_first_line));
}

static uint32_t store_code(const struct pf_python *python, struct pf_peek *peek, uintptr_t code) {
    const struct pf_python_layout *at = &python->at;
    const uintptr_t lines = pf_peek_word(peek, code + at->code_lines);
    const struct pf_code_source source = {
        .language = PF_LANGUAGE_PYTHON,
        .version = at->minor,
        .first_line = pf_peek_int(peek, code + at->code_first_line),
        .name = text_at(python, peek, code + at->code_name),
        .file = text_at(python, peek, code + at->code_file),
        .lines = {lines + at->bytes_data, pf_peek_word(peek, lines + at->object_size)},
    };
    return pf_peek_word(peek, lines + at->object_type) == python->bytes_type
               ? pf_codes_store(peek, source)
               : 0;
}

/* In bytes. A frame that has not begun is at its start. */
static uint64_t instruction_of(const struct pf_python *python, struct pf_peek *peek,
                               uintptr_t frame, uintptr_t code) {
    const struct pf_python_layout *at = &python->at;
    if (!at->code_bytecode)
        return (uint64_t)(uint32_t)pf_peek_int(peek, frame + at->frame_instruction)
               << (at->minor == 10);
    uintptr_t bytecode = code + at->code_bytecode;
    /* Without the GIL, each further thread runs a copy, from a list that starts with its length. */
    const int32_t copy = at->frame_copy ? pf_peek_int(peek, frame + at->frame_copy) : 0;
    if (copy > 0) {
        const bool was_direct = peek->is_direct;
        peek->is_direct = false; /* another thread may replace the list */
        bytecode = pf_peek_word(peek, pf_peek_word(peek, code + at->code_copies) +
                                          ((size_t)copy + 1) * sizeof bytecode);
        peek->is_direct = was_direct;
    }
    return pf_peek_word(peek, frame + at->frame_instruction) - bytecode;
}

static bool push_frame(const struct pf_python *python, struct pf_script_walk *walk,
                       struct pf_script_stack *stack, uintptr_t frame) {
    const struct pf_python_layout *at = &python->at;
    struct pf_peek *peek = &walk->peek;
    const uintptr_t code = pf_peek_word(peek, frame + at->frame_code) & ~(uintptr_t)REFERENCE_TAGS;
    if (pf_peek_word(peek, code + at->object_type) != python->code_type)
        return false;
    /* From 3.13, a shim with no source stands between a class's caller and its __init__. */
    if (at->minor >= 13 && !pf_peek_int(peek, code + at->code_first_line))
        return true;
    struct pf_cached_code *slot = pf_code_slot(&walk->cache, key_of(python, walk, code));
    slot->code = slot->code ?: store_code(python, peek, code);
    if (slot->code)
        pf_script_push(stack,
                       pf_script_frame(slot->code, instruction_of(python, peek, frame, code)));
    return slot->code;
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
    unsigned activations = 0;
    for (unsigned step = 0; frame; step++) {
        const uint64_t owner =
            at->frame_owner ? pf_peek_number(peek, frame + at->frame_owner, 1) : 0;
        if (at->minor >= 12 && owner >= OWNED_BY_INTERPRETER) {
            pf_script_anchor(stack, frame);
            activations++;
        } else if (!push_frame(python, walk, stack, frame)) {
            return false;
        } else if (stack->is_cut) {
            break;
        } else if (cframe && (at->minor == 10 || (at->minor == 11 && owner))) {
            pf_script_anchor(stack, cframe); /* in 3.11, `owner` is whether it is an entry frame */
            cframe = pf_peek_word(peek, cframe + at->cframe_previous);
            activations++;
        }
        frame = pf_peek_word(peek, frame + at->frame_previous);
        if (peek->has_failed || step == MOST_STEPS)
            return false;
    }
    if (stack->depth == first) /* it is starting or ending */
        stack->depth = 0;
    else if (at->minor <= 9)
        anchor_by_count(python, walk->unwinder, stack, first);
    else
        pf_script_anchor(stack, pf_python_activation(python, walk->unwinder, activations));
    return !peek->has_failed;
}
