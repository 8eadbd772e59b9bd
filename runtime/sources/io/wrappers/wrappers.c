/*
 * libperflow_io.so, preloaded only with `io` or `waits`. Words carry every argument: none of these
 * takes a floating-point one, except in a va_list, which both machines pass by its address.
 */
#include "base/objects.h"
#include "base/system.h"
#include "sources/io/hooks.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef uintptr_t word;
typedef word function(word, word, word, word, word, word);

#define CALL(name, ...) NUMBER_##name,
#define CLOSES CALL
#define FORMATTED(...)
enum {
#include "sources/io/wrappers/calls.def"
    CALLS
};
#undef CALL

#define CALL(name, ...) #name,
static const char *const names[CALLS] = {
#include "sources/io/wrappers/calls.def"
};
#undef CALL
#undef CLOSES
#undef FORMATTED

static void *next[CALLS];
static const struct pf_io_hooks *hooks;

/* A constructor that runs before this one may make calls. They are passed on, and not counted. */
__attribute__((constructor)) static void connect_to_runtime(void) {
    int saved = errno;
    pf_find_next(names, next, CALLS);
    const struct pf_io_hooks *(*offer)(void) = pf_find_symbol("perflow_io_hooks");
    const struct pf_io_hooks *offered = offer ? offer() : NULL;
    if (offered && offered->version == PF_IO_HOOKS_VERSION)
        PF_STORE(hooks, offered);
    errno = saved;
}

static word missing(void) {
    errno = ENOSYS;
    return (word)-1;
}

static function *real(unsigned number) {
    if (PF_UNLIKELY(!next[number]))
        pf_find_next(&names[number], &next[number], 1);
    return next[number] ? next[number] : (void *)missing;
}

/* A stream in memory has none. */
static int descriptor_of(word stream) {
    int saved = errno;
    int (*get)(word) = PF_IN_LIBC("fileno_unlocked");
    int fd = stream ? get(stream) : -1;
    errno = saved;
    return fd;
}

static int descriptor_of_folder(word folder) {
    int (*get)(word) = PF_IN_LIBC("dirfd");
    return folder ? get(folder) : -1;
}

static int64_t position_of(word stream) {
    int saved = errno;
    int64_t position = ftell((FILE *)stream);
    errno = saved;
    return position;
}

#define FD(descriptor) .fd = (int)(descriptor)
#define COPY(from, to) FD(to), .is_copy = true, .source = (int)(from)
#define PATH(name) .fd = (name) ? AT_FDCWD : -1, .path = (const char *)(name)
#define AT(folder, name) .fd = (int)(folder), .path = (const char *)(name)
#define STDIO_PATH(name) PATH((word)(name)), .is_stdio = true
#define STREAM(stream) .fd = descriptor_of((word)(stream)), .is_stdio = true
#define SCANNED(stream) STREAM(stream), .frame = (before = position_of(stream), NULL)

#define NOTHING 0
#define INT (int)r
#define LONG (int64_t)r
#define ITEMS(size) (int64_t)(r * (size))
#define CHARACTER ((int)r != EOF)
#define LINE (r ? (int64_t)strlen((const char *)r) : 0)
#define TEXT(text, more) ((int)r < 0 ? 0 : (int64_t)strlen((const char *)(text)) + (more))
#define NEW_STREAM descriptor_of(r)
#define ADVANCE(stream) (position_of(stream) - before)

#define PARAMETERS word a, word b, word c, word d, word e, word f
/* Under a name of its own in C, where libc's headers declare the real one with other types. */
#define EXPORTED(name, ...)                                                                        \
    PF_EXPORT word exported_##name(__VA_ARGS__) __asm__(#name);                                    \
    word exported_##name(__VA_ARGS__)

/* A descriptor is forgotten before it is closed, since another thread may be given it at once. */
#define CALL(name, what, subject, result)                                                          \
    static word wrap_##name(PARAMETERS) {                                                          \
        function *forward = real(NUMBER_##name);                                                   \
        if (!PF_LOAD(hooks))                                                                       \
            return forward(a, b, c, d, e, f);                                                      \
        __attribute__((unused)) int64_t before = 0;                                                \
        struct pf_io_call call = {.kind = PF_FILE_##what, subject};                                \
        call.frame = __builtin_frame_address(0);                                                   \
        const bool is_timed = hooks->begin(&call);                                                 \
        if (call.kind == PF_FILE_CLOSE)                                                            \
            hooks->forget((unsigned)call.fd, (unsigned)call.fd);                                   \
        const word r = forward(a, b, c, d, e, f);                                                  \
        if (call.kind == PF_FILE_OPEN)                                                             \
            hooks->forget((unsigned)(result), (unsigned)(result));                                 \
        if (is_timed)                                                                              \
            hooks->end(&call, result);                                                             \
        return r;                                                                                  \
    }                                                                                              \
    EXPORTED(name, PARAMETERS) {                                                                   \
        return wrap_##name(a, b, c, d, e, f);                                                      \
    }

#define CLOSES(name, first, last)                                                                  \
    EXPORTED(name, PARAMETERS) {                                                                   \
        const word r = real(NUMBER_##name)(a, b, c, d, e, f);                                      \
        if (PF_LOAD(hooks))                                                                        \
            hooks->forget((unsigned)(first), (unsigned)(last));                                    \
        return r;                                                                                  \
    }

#define ONE word a
#define TWO word a, word b
#define THREE word a, word b, word c
#define LAST_ONE a
#define LAST_TWO b
#define LAST_THREE c
#define WITH_ONE(list) a, list, 0, 0, 0, 0
#define WITH_TWO(list) a, b, list, 0, 0, 0
#define WITH_THREE(list) a, b, c, list, 0, 0
#define FORMATTED(name, listed, fixed)                                                             \
    EXPORTED(name, fixed, ...) {                                                                   \
        va_list rest;                                                                              \
        va_start(rest, LAST_##fixed);                                                              \
        const word r = wrap_##listed(WITH_##fixed((word) & rest));                                 \
        va_end(rest);                                                                              \
        return r;                                                                                  \
    }

#include "sources/io/wrappers/calls.def"
