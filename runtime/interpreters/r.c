/* Runs in a signal handler. R's structs are private, and these offsets hold for all of R 4. */
#include "interpreters/r.h"

#include <setjmp.h>
#include <string.h>

enum {
    /* RCNTXT */
    CONTEXT_NEXT = 0,
    CONTEXT_FLAGS = 8,
    CONTEXT_FUNCTION = 32 + sizeof(sigjmp_buf),
    CONTEXT_CALL = CONTEXT_FUNCTION + 16,
    IS_FUNCTION = 4,
    /* SEXPREC. Its three members are a list's, and these for other types. */
    ATTRIBUTES = 8,
    CAR = 32,
    CDR = 40,
    TAG = 48,
    SYMBOL_NAME = CAR,
    CLOSURE_BODY = CDR,
    CLOSURE_ENVIRONMENT = TAG,
    ENVIRONMENT_PARENT = CDR,
    ENVIRONMENT_TABLE = TAG,
    VECTOR_LENGTH = CAR,
    VECTOR_DATA = TAG,
};

enum type { SYMBOL = 1, PAIR = 2, CLOSURE = 3, ENVIRONMENT = 4, CALL = 6, TEXT = 9, TEXTS = 16 };

enum { MOST_CONTEXTS = 4 * PF_MAX_DEPTH, MOST_SCOPES = 32, MOST_BINDINGS = 4096 };

#define IMPORTS "imports:"

void pf_r_find(struct pf_r *r, const struct pf_exports *exports, struct pf_interpreter *facts) {
    *r = (struct pf_r){
        .context = pf_export(exports, "R_GlobalContext").start,
        .nil = pf_export(exports, "R_NilValue").start,
        .global = pf_export(exports, "R_GlobalEnv").start,
        .base = pf_export(exports, "R_BaseEnv").start,
        .base_namespace = pf_export(exports, "R_BaseNamespace").start,
    };
    facts->is_supported = r->context && r->nil && r->global && r->base && r->base_namespace;
}

static enum type type_of(struct pf_peek *peek, uintptr_t object) {
    return pf_peek_number(peek, object, 1) & 31;
}

static struct pf_text text_of(struct pf_peek *peek, uintptr_t text) {
    peek->has_failed |= type_of(peek, text) != TEXT;
    return (struct pf_text){text + VECTOR_DATA, pf_peek_word(peek, text + VECTOR_LENGTH), PF_UTF8,
                            NULL};
}

/* Of f(), package::f() or object$f(). 0 for any other call. */
static uintptr_t called_symbol(struct pf_peek *peek, uintptr_t call) {
    uintptr_t callee = type_of(peek, call) == CALL ? pf_peek_word(peek, call + CAR) : 0;
    if (callee && type_of(peek, callee) == CALL) {
        const uintptr_t access = pf_peek_word(peek, callee + CAR);
        if (type_of(peek, access) != SYMBOL)
            return 0;
        const uintptr_t name = pf_peek_word(peek, access + SYMBOL_NAME) + VECTOR_DATA;
        if (!pf_peek_equals(peek, name, "::") && !pf_peek_equals(peek, name, ":::") &&
            !pf_peek_equals(peek, name, "$"))
            return 0;
        const uintptr_t last = pf_peek_word(peek, pf_peek_word(peek, callee + CDR) + CDR);
        callee = pf_peek_word(peek, last + CAR);
    }
    return callee && type_of(peek, callee) == SYMBOL ? callee : 0;
}

/* A namespace's parent is named "imports:PACKAGE". The script's own functions have no package. */
static struct pf_text package_of(const struct pf_r *r, struct pf_peek *peek, uintptr_t scope) {
    for (unsigned step = 0; step < MOST_SCOPES && scope != pf_peek_word(peek, r->global) &&
                            type_of(peek, scope) == ENVIRONMENT;
         step++, scope = pf_peek_word(peek, scope + ENVIRONMENT_PARENT)) {
        if (scope == pf_peek_word(peek, r->base_namespace) || scope == pf_peek_word(peek, r->base))
            return PF_OWN_TEXT("base");
        const uintptr_t attributes = pf_peek_word(peek, scope + ATTRIBUTES);
        if (attributes == pf_peek_word(peek, r->nil))
            continue;
        const uintptr_t value = pf_peek_word(peek, attributes + CAR);
        if (type_of(peek, value) != TEXTS || !pf_peek_word(peek, value + VECTOR_LENGTH))
            continue;
        const uintptr_t name = pf_peek_word(peek, value + VECTOR_DATA);
        const size_t bytes = pf_peek_word(peek, name + VECTOR_LENGTH);
        char start[sizeof IMPORTS - 1];
        if (bytes > sizeof start && pf_peek_copy(peek, start, name + VECTOR_DATA, sizeof start) &&
            memcmp(start, IMPORTS, sizeof start) == 0)
            return (struct pf_text){name + VECTOR_DATA + sizeof start, bytes - sizeof start,
                                    PF_UTF8, NULL};
    }
    return PF_OWN_TEXT("");
}

/*
 * lapply calls every function FUN, and do.call gives it no name. So one of the script's own is
 * named by the global variable that holds it, which is `called` if several do.
 */
static uintptr_t global_symbol(const struct pf_r *r, struct pf_peek *peek, uintptr_t function,
                               uintptr_t called) {
    const uintptr_t table = pf_peek_word(peek, pf_peek_word(peek, r->global) + ENVIRONMENT_TABLE);
    const uintptr_t nil = pf_peek_word(peek, r->nil);
    const size_t chains = pf_min(pf_peek_word(peek, table + VECTOR_LENGTH), MOST_BINDINGS);
    uintptr_t found = 0;
    unsigned steps = 0;
    for (size_t chain = 0; chain < chains; chain++)
        for (uintptr_t binding = pf_peek_word(peek, table + VECTOR_DATA + chain * sizeof binding);
             binding && binding != nil && steps < MOST_BINDINGS;
             binding = pf_peek_word(peek, binding + CDR), steps++)
            if (pf_peek_word(peek, binding + CAR) == function && (!found || found != called))
                found = pf_peek_word(peek, binding + TAG);
    return found ?: called;
}

/* A symbol is never freed, so its address stands for its name. */
static uint32_t code_of(const struct pf_r *r, struct pf_script_walk *walk, uintptr_t context) {
    struct pf_peek *peek = &walk->peek;
    const uintptr_t function = pf_peek_word(peek, context + CONTEXT_FUNCTION);
    uintptr_t symbol = called_symbol(peek, pf_peek_word(peek, context + CONTEXT_CALL));
    const uintptr_t scope = pf_peek_word(peek, function + CLOSURE_ENVIRONMENT);
    const bool is_global = scope == pf_peek_word(peek, r->global);
    const struct pf_text package = package_of(r, peek, scope);
    uint64_t key = pf_hash_in(pf_hash_in(walk->salt, symbol), package.address + package.bytes);
    if (is_global)
        key = pf_hash_in(pf_hash_in(key, function), pf_peek_word(peek, function + CLOSURE_BODY));
    struct pf_cached_code *slot = pf_code_slot(&walk->cache, key);
    if (slot->code)
        return slot->code;
    symbol = is_global ? global_symbol(r, peek, function, symbol) : symbol;
    const struct pf_text name = symbol ? text_of(peek, pf_peek_word(peek, symbol + SYMBOL_NAME))
                                       : PF_OWN_TEXT("<anonymous>");
    slot->code =
        pf_codes_store(peek, (struct pf_code_source){PF_LANGUAGE_R, .name = name, .file = package});
    return slot->code;
}

static uintptr_t outermost_sp(const struct pf_unwinder *unwinder, uint32_t module) {
    for (unsigned depth = unwinder->depth; depth-- > 0;)
        if (pf_module_of(unwinder->frames[depth]) == module)
            return unwinder->is_at_root ? unwinder->visited[depth].sp : UINTPTR_MAX;
    return 0;
}

/* R has one thread. Up to 4.3 its contexts are all on that thread's stack, and are the anchors. */
bool pf_r_walk(const struct pf_r *r, struct pf_script_walk *walk, struct pf_script_stack *stack,
               uint32_t module) {
    struct pf_peek *peek = &walk->peek;
    const uintptr_t root = outermost_sp(walk->unwinder, module);
    if (!root)
        return true;
    peek->is_direct = !walk->thread->tid;
    uintptr_t context = pf_peek_word(peek, r->context);
    for (unsigned step = 0; context && !stack->is_cut && step < MOST_CONTEXTS; step++) {
        /* eval() makes such a context too, for a function that is no closure. */
        if (pf_peek_int(peek, context + CONTEXT_FLAGS) & IS_FUNCTION &&
            type_of(peek, pf_peek_word(peek, context + CONTEXT_FUNCTION)) == CLOSURE) {
            const uint32_t code = code_of(r, walk, context);
            if (!code)
                return false;
            if (pf_script_push(stack, pf_script_frame(code, 0)))
                pf_script_anchor(stack, context);
        }
        context = pf_peek_word(peek, context + CONTEXT_NEXT);
    }
    const uint32_t top = pf_codes_store(
        peek, (struct pf_code_source){PF_LANGUAGE_R, .name = PF_OWN_TEXT("<top level>")});
    if (top && pf_script_push(stack, pf_script_frame(top, 0)))
        pf_script_anchor(stack, root);
    return top && (!context || stack->is_cut);
}
