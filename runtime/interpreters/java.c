/* Steps through HotSpot's generated code, which has no unwind tables. Runs in a signal handler. */
#include "interpreters/java.h"

#include <string.h>

enum {
    WORD = 8,
    /* From an interpreted frame's frame pointer. */
    CALLER_SP = -WORD,
    METHOD = -3 * WORD,
    FREE_SEGMENT = 0xff,
    MOST_HOPS = 1024,
    LARGEST_FRAME = 1024 * 1024,
};

/* A heap's map has a byte for each segment, which says how far back to go for its block's start. */
static uintptr_t blob_at(struct pf_script_walk *walk, uintptr_t pc) {
    const struct pf_code_heap *heap = walk->java->heaps;
    while (pc < heap->span.start || pc >= heap->span.end)
        if (++heap == walk->java->heaps + PF_JAVA_HEAPS)
            return 0;
    size_t segment = (pc - heap->span.start) >> heap->segment_bits;
    for (unsigned hop = 0; hop < MOST_HOPS; hop++) {
        const size_t back = pf_peek_number(&walk->peek, heap->segment_map + segment, 1);
        if (back == FREE_SEGMENT || back > segment || walk->peek.has_failed)
            break;
        if (!back)
            return heap->span.start + (segment << heap->segment_bits) + walk->java->at.block_bytes;
        segment -= back;
    }
    return 0;
}

static bool is_generated(const struct pf_script_walk *walk, uintptr_t pc) {
    return pc >= walk->java->code.start && pc < walk->java->code.end;
}

/* Leaves a frame that ends at `top`, below which are its return address and its caller's fp. */
static bool leave_frame(struct pf_script_walk *walk, struct pf_jit_frame *frame, uintptr_t top,
                        bool must_be_generated) {
    struct pf_jit_frame caller = {.sp = top};
    if (top <= frame->sp || top - frame->sp > LARGEST_FRAME ||
        !pf_unwind_load(walk->unwinder, top - WORD, &caller.pc) ||
        !pf_unwind_load(walk->unwinder, top - 2UL * WORD, &caller.fp) ||
        (must_be_generated && !is_generated(walk, pf_code_address(caller.pc))))
        return false;
    *frame = caller;
    return true;
}

/* Leaves code that has no frame now, but for `pushed` bytes. */
static bool leave_frameless(struct pf_script_walk *walk, struct pf_jit_frame *frame,
                            size_t pushed) {
    uintptr_t pc = frame->link;
    if ((!PF_HAS_LINK_REGISTER && !pf_unwind_load(walk->unwinder, frame->sp + pushed, &pc)) ||
        !is_generated(walk, pf_code_address(pc)))
        return false;
    frame->pc = pc;
    frame->sp += pushed + (PF_HAS_LINK_REGISTER ? 0 : WORD);
    return true;
}

/* A method that is being entered has no frame yet. Its caller's is then found, or none. */
static bool leave_interpreted(struct pf_script_walk *walk, struct pf_jit_frame *frame) {
    uintptr_t method;
    uintptr_t caller_sp;
    const uintptr_t fp = frame->fp;
    if (fp + (uintptr_t)METHOD < frame->sp ||
        !pf_unwind_load(walk->unwinder, fp + (uintptr_t)METHOD, &method) ||
        !pf_unwind_load(walk->unwinder, fp + (uintptr_t)CALLER_SP, &caller_sp) ||
        !pf_java_push_method(walk, method))
        return frame->is_interrupted &&
               (leave_frameless(walk, frame, 0) || leave_frame(walk, frame, fp + 2UL * WORD, true));
    if (!leave_frame(walk, frame, fp + 2UL * WORD, true))
        return false;
    frame->sp = caller_sp;
    return true;
}

/* Whether an interrupted method has taken its frame down, and only has to poll and return. */
static bool is_returning(struct pf_script_walk *walk, uintptr_t pc, size_t *pushed) {
    enum { LONGEST_POLL = 16 };
    unsigned char around[3 * LONGEST_POLL];
    const unsigned char *here = around + 2UL * LONGEST_POLL;
    *pushed = 0;
    if (!pf_peek_copy(&walk->peek, around, pc - 2UL * LONGEST_POLL, sizeof around))
        return false;
#ifdef __x86_64__
    enum { POP_FP = 0x5d, RETURN = 0xc3 };
    for (const unsigned char *pop = here; pop > here - LONGEST_POLL; pop--) {
        const bool follows_add =
            memcmp(pop - 4, "\x48\x83\xc4", 3) == 0 || memcmp(pop - 7, "\x48\x81\xc4", 3) == 0;
        if (*pop == POP_FP && follows_add) {
            *pushed = pop == here ? WORD : 0;
            return here[-1] != RETURN && memchr(here, RETURN, (size_t)(pop + LONGEST_POLL - here));
        }
    }
#else
    /* add sp, sp, #N is followed by at most three instructions, and ret. */
    uint32_t words[sizeof around / 4];
    memcpy(words, around, sizeof words);
    const size_t at = (size_t)(here - around) / 4;
    for (size_t add = at - 1; add + 4 >= at; add--)
        for (size_t end = at; end <= add + 4; end++)
            if ((words[add] & 0xffc003ff) == 0x910003ff && words[end] == 0xd65f03c0)
                return true;
#endif
    return false;
}

static bool leave_compiled(struct pf_script_walk *walk, struct pf_jit_frame *frame, uintptr_t blob,
                           size_t frame_bytes) {
    const struct pf_java_layout *at = &walk->java->at;
    struct pf_peek *peek = &walk->peek;
    const uintptr_t body = pf_peek_word(peek, blob + at->blob_code) +
                           (uintptr_t)pf_peek_int(peek, blob + at->blob_frame_complete);
    size_t pushed = 0;
    if (!frame->is_interrupted || (frame->pc >= body && !is_returning(walk, frame->pc, &pushed)))
        return pf_java_push_compiled(walk, blob, frame->pc, frame->is_interrupted) &&
               leave_frame(walk, frame, frame->sp + frame_bytes, true);
    return pf_java_push_method(walk, pf_peek_word(peek, blob + at->compiled_method)) &&
           ((pushed && leave_frame(walk, frame, frame->sp + 2UL * WORD, true)) ||
            leave_frameless(walk, frame, 0) || leave_frameless(walk, frame, WORD) ||
            leave_frame(walk, frame, frame->sp + frame_bytes, true));
}

/* A stub's time is its caller's. The one through which native code calls Java keeps fp. */
static bool leave_stub(struct pf_script_walk *walk, struct pf_jit_frame *frame,
                       size_t frame_bytes) {
    const bool is_interrupted = frame->is_interrupted;
    return (frame_bytes && leave_frame(walk, frame, frame->sp + frame_bytes, true)) ||
           (is_interrupted && leave_frameless(walk, frame, 0)) ||
           leave_frame(walk, frame, frame->fp + 2UL * WORD, is_interrupted);
}

static bool step(struct pf_jit *jit, struct pf_jit_frame *frame) {
    struct pf_script_walk *walk = (struct pf_script_walk *)jit;
    const struct pf_java_layout *at = &walk->java->at;
    struct pf_peek *peek = &walk->peek;
    peek->has_failed = false;
    const uintptr_t blob = blob_at(walk, frame->pc - !frame->is_interrupted);
    if (!blob)
        return false;
    const int32_t words = pf_peek_int(peek, blob + at->blob_frame_words);
    const size_t frame_bytes = words > 0 ? (size_t)words * WORD : 0;
    const uintptr_t name = pf_peek_word(peek, blob + at->blob_name);
    if (pf_peek_equals(peek, name, "nmethod") || pf_peek_equals(peek, name, "native nmethod"))
        return leave_compiled(walk, frame, blob, frame_bytes);
    return pf_peek_equals(peek, name, "Interpreter") ? leave_interpreted(walk, frame)
                                                     : leave_stub(walk, frame, frame_bytes);
}

/* Its code is never unmapped, and a class is not unloaded while its method is on a stack. */
struct pf_jit *pf_java_follow(const struct pf_java *java, struct pf_script_walk *walk) {
    if (!PF_LOAD(java->is_ready))
        return NULL;
    walk->java = java;
    walk->peek.is_direct = !walk->thread->tid;
    walk->jit = (struct pf_jit){java->code, step};
    return &walk->jit;
}
