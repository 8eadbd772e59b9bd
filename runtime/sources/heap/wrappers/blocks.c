/* The malloc family. A call that is not sampled costs a subtraction, and a free one look-up. */
#include "base/objects.h"
#include "sources/heap/wrappers/wrappers.h"

#include <errno.h>

enum {
    MALLOC,
    FREE,
    CALLOC,
    REALLOC,
    POSIX_MEMALIGN,
    ALIGNED_ALLOC,
    MEMALIGN,
    VALLOC,
    PVALLOC,
    CALLS
};
static const char *const names[CALLS] = {"malloc",   "free",           "calloc",
                                         "realloc",  "posix_memalign", "aligned_alloc",
                                         "memalign", "valloc",         "pvalloc"};
static void *next[CALLS];

const struct pf_heap_hooks *pf_heap_hooks;
static struct pf_block *no_blocks;
static struct pf_heap_buckets buckets = {&no_blocks, 0, 0};
static struct pf_object allocator;
static PF_THREAD_LOCAL int64_t left;
static PF_THREAD_LOCAL unsigned recorded_blocks;

__attribute__((cold, noinline)) static void *find(unsigned call) {
    pf_find_next(names, next, CALLS);
    pf_heap_find_operators(); /* now, since a dlopen allocates before it binds anything */
    return next[call];
}

#define REAL(call, type) ((type)(PF_UNLIKELY(!next[call]) ? find(call) : next[call]))
typedef void *(*takes_one)(size_t);
typedef void *(*takes_two)(size_t, size_t);

bool pf_is_in_allocator(const void *address) {
    static bool is_known;
    if (!PF_LOAD(is_known)) {
        pf_object_at((uintptr_t)REAL(MALLOC, void *), &allocator);
        PF_STORE(is_known, true);
    }
    return (uintptr_t)address - allocator.start < allocator.end - allocator.start;
}

static void take_libc_s_symbols(void);

/*
 * The constructors of the program's own libraries run before this one. Theirs are only passed on.
 */
__attribute__((constructor)) static void connect_to_runtime(void) {
    int saved = errno;
    find(MALLOC);
    const struct pf_heap_hooks *(*offer)(void) = pf_find_symbol("perflow_heap_hooks");
    const struct pf_heap_hooks *offered = offer ? offer() : NULL;
    if (offered && offered->version == PF_HEAP_HOOKS_VERSION) {
        pf_is_in_allocator(NULL);
        buckets.heads = offered->buckets.heads;
        buckets.shift = offered->buckets.shift;
        PF_STORE(buckets.mask, offered->buckets.mask);
        PF_STORE(pf_heap_hooks, offered);
        take_libc_s_symbols();
    }
    errno = saved;
}

PF_INLINE bool is_passed_over(size_t size) {
    return size < PF_HEAP_INTERVAL && (left -= (int64_t)size) > 0;
}

PF_INLINE void *recorded(void *block, size_t size) {
    recorded_blocks++;
    if (pf_heap_hooks && block)
        pf_heap_hooks->allocated(block, size, &left);
    return block;
}

PF_INLINE bool may_be_recorded(const void *block) {
    const uintptr_t mask = PF_LOAD(buckets.mask); /* first, since it is set last */
    const struct pf_heap_buckets now = {buckets.heads, mask, buckets.shift};
    return __atomic_load_n(pf_heap_bucket(&now, (uintptr_t)block), __ATOMIC_RELAXED) != NULL;
}

__attribute__((noinline)) static void *sampled_malloc(size_t size) {
    return recorded(REAL(MALLOC, takes_one)(size), size);
}

PF_EXPORT void *malloc(size_t size) {
    /* No call is passed over before one has been sampled, so the real function is known by then. */
    return is_passed_over(size) ? ((takes_one)next[MALLOC])(size) : sampled_malloc(size);
}

__attribute__((noinline)) static void checked_free(void *block) {
    if (pf_heap_hooks && block)
        pf_heap_hooks->freed(block);
    REAL(FREE, void (*)(void *))(block);
}

PF_EXPORT void free(void *block) {
    if (PF_UNLIKELY(may_be_recorded(block) || !next[FREE]))
        checked_free(block);
    else
        ((void (*)(void *))next[FREE])(block);
}

void *pf_heap_new(void *(*real)(uintptr_t, uintptr_t, uintptr_t), size_t size, uintptr_t b,
                  uintptr_t c) {
    const int64_t left_before = left;
    const unsigned recorded_before = recorded_blocks;
    void *block = real(size, b, c);
    const bool has_called_malloc = left != left_before || recorded_blocks != recorded_before;
    return has_called_malloc || is_passed_over(size) ? block : recorded(block, size);
}

void pf_heap_forget(void *block) {
    if (pf_heap_hooks && block && may_be_recorded(block))
        pf_heap_hooks->freed(block);
}

PF_EXPORT void *calloc(size_t count, size_t each) {
    if (is_passed_over(count * each))
        return REAL(CALLOC, takes_two)(count, each);
    return recorded(REAL(CALLOC, takes_two)(count, each), count * each);
}

/* Once it returns, another thread may have the old address. So one that fails counts as a free. */
PF_EXPORT void *realloc(void *block, size_t size) {
    pf_heap_forget(block);
    void *moved = REAL(REALLOC, void *(*)(void *, size_t))(block, size);
    return is_passed_over(size) ? moved : recorded(moved, size);
}

PF_EXPORT int posix_memalign(void **block, size_t alignment, size_t size) {
    int failure = REAL(POSIX_MEMALIGN, int (*)(void **, size_t, size_t))(block, alignment, size);
    if (!failure && !is_passed_over(size))
        recorded(*block, size);
    return failure;
}

PF_EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    void *block = REAL(ALIGNED_ALLOC, takes_two)(alignment, size);
    return is_passed_over(size) ? block : recorded(block, size);
}

PF_EXPORT void *memalign(size_t alignment, size_t size) {
    void *block = REAL(MEMALIGN, takes_two)(alignment, size);
    return is_passed_over(size) ? block : recorded(block, size);
}

PF_EXPORT void *valloc(size_t size) {
    void *block = REAL(VALLOC, takes_one)(size);
    return is_passed_over(size) ? block : recorded(block, size);
}

PF_EXPORT void *pvalloc(size_t size) {
    void *block = REAL(PVALLOC, takes_one)(size);
    return is_passed_over(size) ? block : recorded(block, size);
}

/*
 * A library that is opened with RTLD_DEEPBIND binds to libc's own symbols, and its frees would look
 * like leaks. So those symbols are given our addresses, if libc's functions are the next in line.
 */
static void take_libc_s_symbols(void) {
    struct pf_object own;
    if (!pf_is_glibc() || next[MALLOC] != pf_libc_symbol("malloc") ||
        !pf_object_at((uintptr_t)next, &own))
        return;
    for (unsigned call = 0; call < CALLS; call++)
        if (next[call] && next[call] == pf_object_symbol(&allocator, names[call]))
            pf_object_redirect(&allocator, names[call], pf_object_symbol(&own, names[call]));
}
