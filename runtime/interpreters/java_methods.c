/* Names HotSpot's methods, with those that are inlined. Runs in a signal handler. */
#include "interpreters/java.h"

enum { DEEPEST_INLINING = 64, LONGEST_NUMBER = 5 };

static struct pf_text text_of(struct pf_script_walk *walk, uintptr_t symbol) {
    const struct pf_java_layout *at = &walk->java->at;
    return (struct pf_text){symbol + at->symbol_text,
                            pf_peek_number(&walk->peek, symbol + at->symbol_length, 2), PF_UTF8,
                            NULL};
}

/* What is not a method fails the check that its class and its pool of constants name each other. */
static uint32_t code_of(struct pf_script_walk *walk, uintptr_t method) {
    const struct pf_java_layout *at = &walk->java->at;
    struct pf_peek *peek = &walk->peek;
    const uintptr_t constant = pf_peek_word(peek, method + at->method_constant);
    const uintptr_t pool = pf_peek_word(peek, constant + at->constant_pool);
    const uintptr_t holder = pf_peek_word(peek, pool + at->pool_class);
    if (!pool || pf_peek_word(peek, holder + at->class_pool) != pool)
        return 0;
    const uint64_t index = pf_peek_number(peek, constant + at->constant_name, 2);
    const uintptr_t name = pf_peek_word(peek, pool + at->pool_bytes + index * sizeof name);
    const uintptr_t class_name = pf_peek_word(peek, holder + at->class_name);
    struct pf_cached_code *slot = pf_code_slot(
        &walk->cache, pf_hash_in(pf_hash_in(pf_hash_in(walk->salt, method), name), class_name));
    if (!slot->code)
        slot->code = pf_codes_store(
            peek, (struct pf_code_source){PF_LANGUAGE_JAVA, .name = text_of(walk, name),
                                          .file = text_of(walk, class_name)});
    return slot->code;
}

static bool push(struct pf_script_walk *walk, uint32_t code) {
    if (code)
        pf_unwind_push(walk->unwinder, pf_script_frame(code, 0));
    return code;
}

bool pf_java_push_method(struct pf_script_walk *walk, uintptr_t method) {
    return push(walk, code_of(walk, method));
}

/* Pack200's UNSIGNED5. From Java 20 it avoids zero bytes, by adding one to each. */
static uint32_t next_number(struct pf_script_walk *walk, uintptr_t *address) {
    enum { FIRST_HIGH_BYTE = 192, BITS = 6 };
    const unsigned excess = walk->java->version >= 20;
    uint32_t number = 0;
    for (unsigned i = 0; i < LONGEST_NUMBER; i++) {
        const uint32_t byte = (uint32_t)pf_peek_number(&walk->peek, (*address)++, 1);
        number += (byte - excess) << BITS * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return number;
}

/*
 * The compiler notes which methods are active at each call and safepoint, in order of address. An
 * interrupted instruction takes the next one's. Returns 0 if there is none.
 */
static uint32_t scope_at(struct pf_script_walk *walk, uintptr_t blob, uintptr_t pc,
                         bool is_interrupted) {
    const struct pf_java_layout *at = &walk->java->at;
    struct pf_peek *peek = &walk->peek;
    const int64_t offset = (int64_t)(pc - pf_peek_word(peek, blob + at->blob_code));
    const uint32_t start = (uint32_t)pf_peek_int(peek, blob + at->compiled_sites);
    const uint32_t end = (uint32_t)pf_peek_int(peek, blob + at->compiled_sites_end);
    const size_t count = (end - start) / at->site_bytes;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        const size_t middle = (low + high) / 2;
        const uintptr_t site = blob + start + middle * at->site_bytes;
        if (pf_peek_int(peek, site + at->site_offset) < offset + is_interrupted)
            low = middle + 1;
        else
            high = middle;
    }
    const uintptr_t site = blob + start + low * at->site_bytes;
    return low < count && (is_interrupted || pf_peek_int(peek, site + at->site_offset) == offset)
               ? (uint32_t)pf_peek_int(peek, site + at->site_scope)
               : 0;
}

/* A call's methods are cached one by one. No two compilations have the same id. */
static bool push_cached(struct pf_script_walk *walk, uint64_t key) {
    const unsigned depth = walk->unwinder->depth;
    for (unsigned level = 0; level < DEEPEST_INLINING; level++) {
        const struct pf_cached_code *slot = pf_code_slot(&walk->cache, key + level);
        if (!push(walk, slot->code))
            break;
        if (!slot->has_caller)
            return true;
    }
    walk->unwinder->depth = depth;
    return false;
}

bool pf_java_push_compiled(struct pf_script_walk *walk, uintptr_t blob, uintptr_t pc,
                           bool is_interrupted) {
    const struct pf_java_layout *at = &walk->java->at;
    struct pf_peek *peek = &walk->peek;
    const uint64_t key =
        pf_hash_in(pf_hash_in(walk->salt, pc), (uint32_t)pf_peek_int(peek, blob + at->compiled_id));
    if (!is_interrupted && push_cached(walk, key))
        return true;
    uint32_t scope = scope_at(walk, blob, pc, is_interrupted);
    if (!scope)
        return pf_java_push_method(walk, pf_peek_word(peek, blob + at->compiled_method));
    const uintptr_t methods = blob + (uint32_t)pf_peek_int(peek, blob + at->compiled_metadata);
    for (unsigned level = 0; scope && level < DEEPEST_INLINING; level++) {
        uintptr_t address = pf_peek_word(peek, blob + at->compiled_scopes) + scope;
        scope = next_number(walk, &address); /* its caller's */
        const size_t index = next_number(walk, &address) - 1;
        const uint32_t code = code_of(walk, pf_peek_word(peek, methods + index * sizeof methods));
        if (!push(walk, code))
            return false;
        if (!is_interrupted)
            *pf_code_slot(&walk->cache, key + level) =
                (struct pf_cached_code){key + level, code, scope};
    }
    return true;
}
