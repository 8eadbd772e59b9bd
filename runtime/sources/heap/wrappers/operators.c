/*
 * C++'s new and delete. Most call malloc and free, and are simply passed on. jemalloc's and
 * tcmalloc's do not, so their blocks are recorded here.
 */
#include "base/objects.h"
#include "sources/heap/wrappers/wrappers.h"

typedef uintptr_t word;
typedef void *pointer;
typedef pointer cxx_operator(word, word, word);

#define OPERATORS(NEW, DELETE)                                                                     \
    NEW(_Znwm)                                                                                     \
    NEW(_Znam)                                                                                     \
    NEW(_ZnwmRKSt9nothrow_t)                                                                       \
    NEW(_ZnamRKSt9nothrow_t)                                                                       \
    NEW(_ZnwmSt11align_val_t)                                                                      \
    NEW(_ZnamSt11align_val_t)                                                                      \
    NEW(_ZnwmSt11align_val_tRKSt9nothrow_t)                                                        \
    NEW(_ZnamSt11align_val_tRKSt9nothrow_t)                                                        \
    DELETE(_ZdlPv)                                                                                 \
    DELETE(_ZdaPv)                                                                                 \
    DELETE(_ZdlPvm)                                                                                \
    DELETE(_ZdaPvm)                                                                                \
    DELETE(_ZdlPvRKSt9nothrow_t)                                                                   \
    DELETE(_ZdaPvRKSt9nothrow_t)                                                                   \
    DELETE(_ZdlPvSt11align_val_t)                                                                  \
    DELETE(_ZdaPvSt11align_val_t)                                                                  \
    DELETE(_ZdlPvmSt11align_val_t)                                                                 \
    DELETE(_ZdaPvmSt11align_val_t)                                                                 \
    DELETE(_ZdlPvSt11align_val_tRKSt9nothrow_t)                                                    \
    DELETE(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define NUMBER(name) NUMBER_##name,
#define NAME(name) #name,
enum { OPERATORS(NUMBER, NUMBER) COUNT };
static const char *const names[COUNT] = {OPERATORS(NAME, NAME)};

static void *next[COUNT];
static bool is_in_allocator[COUNT];

/*
 * An operator that none of the program's libraries has must not be found here either: a C++ module
 * that is loaded later would have got its own, which may align or pool its blocks.
 */
static void hide_missing(void) {
    struct pf_object us;
    if (!pf_object_at((uintptr_t)hide_missing, &us))
        return;
    const Elf64_Sym *end = us.symbols + pf_object_symbol_count(&us);
    if (!pf_object_protect(&us, us.symbols, end, true))
        return;
    for (unsigned number = 0; number < COUNT; number++)
        if (!next[number])
            ((Elf64_Sym *)us.symbols)[pf_object_index(&us, names[number])].st_value = 0;
    pf_object_protect(&us, us.symbols, end, false);
}

void pf_heap_find_operators(void) {
    static bool has_begun;
    if (PF_LOAD(has_begun) || !PF_TRY_LOCK(has_begun))
        return;
    pf_find_next(names, next, COUNT);
    for (unsigned number = 0; number < COUNT; number++)
        is_in_allocator[number] = pf_is_in_allocator(next[number]);
    hide_missing();
}

/* Only a weak reference can have been bound to one that is missing, and it gets NULL or nothing. */
static void *missing(void) {
    return NULL;
}

PF_INLINE cxx_operator *real(unsigned number) {
    if (PF_UNLIKELY(!next[number]))
        pf_heap_find_operators();
    return next[number] ? next[number] : (void *)missing;
}

#define NEW(name)                                                                                  \
    PF_EXPORT pointer name(word size, word b, word c) {                                            \
        cxx_operator *allocate = real(NUMBER_##name);                                              \
        return is_in_allocator[NUMBER_##name] ? pf_heap_new(allocate, size, b, c)                  \
                                              : allocate(size, b, c);                              \
    }
#define DELETE(name)                                                                               \
    PF_EXPORT void name(word block, word b, word c) {                                              \
        cxx_operator *release = real(NUMBER_##name);                                               \
        if (is_in_allocator[NUMBER_##name])                                                        \
            pf_heap_forget((void *)block);                                                         \
        release(block, b, c);                                                                      \
    }
OPERATORS(NEW, DELETE)
