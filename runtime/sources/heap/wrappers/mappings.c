/*
 * Anonymous mappings that the program makes itself. The allocator's own are counted as its blocks.
 */
#include "base/objects.h"
#include "sources/heap/wrappers/wrappers.h"

#include <stdarg.h>

enum { MMAP, MUNMAP, MREMAP, MPROTECT, CALLS };
static const char *const names[CALLS] = {"mmap", "munmap", "mremap", "mprotect"};
static void *next[CALLS];

static void *real(unsigned call) {
    if (PF_UNLIKELY(!next[call]))
        pf_find_next(names, next, CALLS);
    return next[call];
}

static bool is_the_program(const void *caller) {
    return PF_LOAD(pf_heap_hooks) && !pf_is_in_allocator(caller);
}

PF_EXPORT void *mmap(void *place, size_t size, int access, int flags, int fd, off_t offset) {
    void *(*map)(void *, size_t, int, int, int, off_t) = real(MMAP);
    void *start = map(place, size, access, flags, fd, offset);
    if (start != MAP_FAILED && is_the_program(__builtin_return_address(0))) {
        if (flags & MAP_FIXED)
            pf_heap_hooks->unmapped(start, size);
        if (flags & MAP_ANONYMOUS && access != PROT_NONE)
            pf_heap_hooks->mapped(start, size);
        else if (flags & MAP_ANONYMOUS)
            pf_heap_hooks->reserved(start, size);
    }
    return start;
}

PF_EXPORT void *mmap64(void *place, size_t size, int access, int flags, int fd, off_t offset)
    __attribute__((alias("mmap")));

PF_EXPORT int munmap(void *start, size_t size) {
    if (is_the_program(__builtin_return_address(0)))
        pf_heap_hooks->unmapped(start, size);
    return ((int (*)(void *, size_t))real(MUNMAP))(start, size);
}

PF_EXPORT void *mremap(void *start, size_t size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *place = va_arg(rest, void *); /* the kernel ignores it without MREMAP_FIXED */
    va_end(rest);
    const bool was_recorded =
        is_the_program(__builtin_return_address(0)) && pf_heap_hooks->unmapped(start, size);
    void *moved = ((void *(*)(void *, size_t, size_t, int, ...))real(MREMAP))(start, size, new_size,
                                                                              flags, place);
    if (was_recorded)
        pf_heap_hooks->mapped(moved == MAP_FAILED ? start : moved,
                              moved == MAP_FAILED ? size : new_size);
    return moved;
}

PF_EXPORT int mprotect(void *start, size_t size, int access) {
    const int result = ((int (*)(void *, size_t, int))real(MPROTECT))(start, size, access);
    if (result == 0 && access & PROT_WRITE && is_the_program(__builtin_return_address(0)))
        pf_heap_hooks->committed(start, size);
    return result;
}
