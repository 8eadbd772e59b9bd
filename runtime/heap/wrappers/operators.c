/*
 * C++'s new and delete. libstdc++'s call malloc and free, and are simply passed on. jemalloc's and
 * tcmalloc's do not, so their malloc and free stand in. So they do where the program started
 * without any: those of a library that is loaded later may be unloaded again.
 */
#include "core/objects.h"
#include "heap/wrappers/wrappers.h"

typedef uintptr_t word;
typedef void *operator(word, word, word);

#define OPERATORS(NEW, ALIGNED_NEW, DELETE)                                                        \
    NEW(_Znwm)                                                                                     \
    NEW(_Znam)                                                                                     \
    NEW(_ZnwmRKSt9nothrow_t)                                                                       \
    NEW(_ZnamRKSt9nothrow_t)                                                                       \
    ALIGNED_NEW(_ZnwmSt11align_val_t)                                                              \
    ALIGNED_NEW(_ZnamSt11align_val_t)                                                              \
    ALIGNED_NEW(_ZnwmSt11align_val_tRKSt9nothrow_t)                                                \
    ALIGNED_NEW(_ZnamSt11align_val_tRKSt9nothrow_t)                                                \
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
enum { OPERATORS(NUMBER, NUMBER, NUMBER) COUNT };
static const char *const names[COUNT] = {OPERATORS(NAME, NAME, NAME)};

static void *passed_to[COUNT]; /* NULL where malloc or free stands in */
static bool is_decided;

__attribute__((constructor, noinline)) static void decide(void) {
    void *found[COUNT] = {0};
    pf_find_next(names, found, COUNT);
    for (unsigned number = 0; number < COUNT && !pf_is_in_allocator(found[0]); number++)
        passed_to[number] = found[number];
    PF_STORE(is_decided, true);
}

PF_INLINE operator* next(unsigned number) {
    if (PF_UNLIKELY(!PF_LOAD(is_decided)))
        decide();
    return passed_to[number];
}

/* The real one calls the program's handler, or throws. */
__attribute__((cold)) static void *out_of_memory(unsigned number, word a, word b, word c) {
    void *real = NULL;
    pf_find_next(&names[number], &real, 1);
    return real ? ((operator*)real)(a, b, c) : NULL;
}

#define ALLOCATES(name, allocation)                                                                \
    PF_EXPORT void *name(word size, word b, word c) {                                              \
        if (next(NUMBER_##name))                                                                   \
            return next(NUMBER_##name)(size, b, c);                                                \
        void *block = allocation;                                                                  \
        return block ? block : out_of_memory(NUMBER_##name, size, b, c);                           \
    }
#define NEW(name) ALLOCATES(name, pf_heap_malloc(size))
#define ALIGNED_NEW(name) ALLOCATES(name, pf_heap_aligned(b, size))
#define DELETE(name)                                                                               \
    PF_EXPORT void name(word block, word b, word c) {                                              \
        if (next(NUMBER_##name))                                                                   \
            next(NUMBER_##name)(block, b, c);                                                      \
        else                                                                                       \
            pf_heap_free((void *)block);                                                           \
    }
OPERATORS(NEW, ALIGNED_NEW, DELETE)
