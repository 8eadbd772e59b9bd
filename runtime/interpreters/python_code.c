/* Turns the code objects of Python's frames into functions of the spool. Runs in a signal handler.
 */
#include "interpreters/python.h"

#include <string.h>

enum { PAGE = 4096 };

static uintptr_t word_in(const unsigned char *copy, size_t offset) {
    uintptr_t word;
    memcpy(&word, copy + offset, sizeof word);
    return word;
}

/* The interpreter makes only compact strings for code, whose characters follow their header. */
static struct pf_text text_of(const struct pf_python *python, struct pf_peek *peek, uintptr_t text,
                              const unsigned char *head) {
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    const struct pf_python_layout *at = &python->at;
    const unsigned shift = at->is_free_threaded && at->minor >= 14 ? 8 : 2;
    const unsigned state = (unsigned)word_in(head, at->text_state) >> shift;
    const unsigned width = state & KIND;
    peek->has_failed |= word_in(head, at->object_type) != python->text_type || !(state & COMPACT) ||
                        (width != 1 && width != 2 && width != 4);
    return (struct pf_text){text + (state & ASCII ? at->text_ascii : at->text_wide),
                            width * word_in(head, at->object_size), width, NULL};
}

static struct pf_text read_text(const struct pf_python *python, struct pf_peek *peek,
                                uintptr_t text) {
    unsigned char head[PF_NAME_BYTES];
    pf_peek_copy(peek, head, text, python->at.text_ascii);
    return text_of(python, peek, text, head);
}

static uint32_t store_code(const struct pf_python *python, struct pf_peek *peek,
                           const unsigned char *head) {
    const struct pf_python_layout *at = &python->at;
    const uintptr_t lines = word_in(head, at->code_lines);
    const struct pf_code_source source = {
        .language = PF_LANGUAGE_PYTHON,
        .version = at->minor,
        .first_line = (int32_t)word_in(head, at->code_first_line),
        .name = read_text(python, peek, word_in(head, at->code_name)),
        .file = read_text(python, peek, word_in(head, at->code_file)),
        .lines = {lines + at->bytes_data, pf_peek_word(peek, lines + at->object_size), 1, NULL},
    };
    return pf_peek_word(peek, lines + at->object_type) == python->bytes_type
               ? pf_codes_store(peek, source)
               : 0;
}

/* A string's length is not known yet, so this stops at the end of the page that its header ends in.
 */
static struct iovec piece_of_text(const struct pf_python *python, uintptr_t text, size_t bytes) {
    const uintptr_t end = ((text + python->at.text_ascii - 1) | (PAGE - 1)) + 1;
    return (struct iovec){(void *)text, pf_max(python->at.text_ascii, pf_min(bytes, end - text))};
}

static uint64_t hash_text(const struct pf_python *python, struct pf_peek *peek, struct iovec piece,
                          const unsigned char *copy) {
    const struct pf_text text = text_of(python, peek, (uintptr_t)piece.iov_base, copy);
    const size_t start = text.address - (uintptr_t)piece.iov_base;
    if (text.bytes > PF_FILE_BYTES || start + text.bytes + sizeof(uint64_t) > piece.iov_len)
        return pf_peek_hash(peek, 0, text.address, pf_min(text.bytes, PAGE));
    const size_t rest = text.bytes % sizeof(uint64_t);
    uint64_t hash = word_in(copy, start + text.bytes - rest) & ((UINT64_C(1) << 8 * rest) - 1);
    for (size_t at = 0; at < text.bytes - rest; at += sizeof hash)
        hash = pf_hash_in(pf_mix(hash), word_in(copy, start + at));
    return hash;
}

/*
 * A freed function's addresses are all used again at once, by the next that `exec` makes. From 3.12
 * each has a number of its own. Before, only its name and its file tell it from the last.
 */
static bool tell_apart(const struct pf_python *python, struct pf_script_walk *walk, unsigned count,
                       uint64_t *keys) {
    const struct pf_python_layout *at = &python->at;
    struct pf_python_batch *batch = &walk->python;
    for (unsigned i = 0; at->code_version && i < count; i++)
        keys[i] = (uint32_t)word_in(batch->heads[i], at->code_version);
    if (at->code_version)
        return true;
    bool has_other_file[PF_CODE_BATCH];
    struct iovec *piece = batch->pieces;
    for (unsigned i = 0; i < count; i++) {
        const uintptr_t file = word_in(batch->heads[i], at->code_file);
        has_other_file[i] = !i || file != word_in(batch->heads[i - 1], at->code_file);
        if (has_other_file[i])
            *piece++ = piece_of_text(python, file, PF_FILE_BYTES);
        *piece++ = piece_of_text(python, word_in(batch->heads[i], at->code_name), PF_NAME_BYTES);
    }
    if (!pf_peek_gather(&walk->peek, batch->texts, batch->pieces,
                        (unsigned)(piece - batch->pieces)))
        return false;
    const unsigned char *copy = batch->texts;
    uint64_t file = 0;
    piece = batch->pieces;
    for (unsigned i = 0; i < count; i++) {
        if (has_other_file[i]) {
            file = hash_text(python, &walk->peek, *piece, copy);
            copy += piece++->iov_len;
        }
        keys[i] =
            pf_hash_in(pf_hash_in(file, (uint32_t)word_in(batch->heads[i], at->code_first_line)),
                       hash_text(python, &walk->peek, *piece, copy));
        copy += piece++->iov_len;
    }
    return !walk->peek.has_failed;
}

/* In bytes. For a frame that has not begun it is out of range, which counts as the start. */
static uint64_t instruction_of(const struct pf_python *python, struct pf_peek *peek,
                               struct pf_python_frame frame) {
    const struct pf_python_layout *at = &python->at;
    if (!at->code_bytecode)
        return (uint64_t)(uint32_t)frame.instruction << (at->minor == 10);
    if (frame.copy <= 0)
        return frame.instruction - (frame.code + at->code_bytecode);
    /* Without the GIL, each further thread runs a copy, from a list that starts with its length. */
    const bool was_direct = peek->is_direct;
    peek->is_direct = false; /* another thread may replace the list */
    const uintptr_t list = pf_peek_word(peek, frame.code + at->code_copies);
    const uintptr_t bytecode = pf_peek_word(peek, list + ((size_t)frame.copy + 1) * sizeof list);
    peek->is_direct = was_direct;
    return frame.instruction - bytecode;
}

static bool name_batch(const struct pf_python *python, struct pf_script_walk *walk,
                       struct pf_script_stack *stack, unsigned first, unsigned count) {
    const struct pf_python_layout *at = &python->at;
    struct pf_python_batch *batch = &walk->python;
    uint64_t keys[PF_CODE_BATCH];
    for (unsigned i = 0; i < count; i++)
        batch->pieces[i] =
            (struct iovec){(void *)batch->frames[first + i].code, PF_CODE_HEAD_BYTES};
    bool is_code = pf_peek_gather(&walk->peek, batch->heads, batch->pieces, count);
    for (unsigned i = 0; i < count; i++)
        is_code &= word_in(batch->heads[i], at->object_type) == python->code_type;
    if (!is_code || !tell_apart(python, walk, count, keys))
        return false;
    for (unsigned i = 0; i < count; i++) {
        const struct pf_python_frame frame = batch->frames[first + i];
        const unsigned char *head = batch->heads[i];
        /* From 3.13, a shim with no source stands between a class's caller and its __init__. */
        if (at->minor >= 13 && !(int32_t)word_in(head, at->code_first_line))
            continue;
        const uint64_t place = pf_hash_in(walk->salt ^ frame.code, keys[i]);
        struct pf_cached_code *slot =
            pf_code_slot(&walk->cache, pf_hash_in(place, word_in(head, at->code_lines)));
        slot->code = slot->code ?: store_code(python, &walk->peek, head);
        if (!slot->code)
            return false;
        stack->frames[first + i].frame =
            pf_script_frame(slot->code, instruction_of(python, &walk->peek, frame));
    }
    return true;
}

bool pf_python_name_frames(const struct pf_python *python, struct pf_script_walk *walk,
                           struct pf_script_stack *stack, unsigned first) {
    for (; first < stack->depth; first += PF_CODE_BATCH)
        if (!name_batch(python, walk, stack, first, pf_min(stack->depth - first, PF_CODE_BATCH)))
            return false;
    return true;
}
