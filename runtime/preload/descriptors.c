/*
 * A program may look for open descriptors by trying fstat or fcntl on every number, to report leaks
 * or to pass them all on. It is told that the runtime's are closed. Runs in the program's handlers.
 */
#include "base/objects.h"
#include "base/system.h"
#include "sampling/descriptor.h"

typedef uintptr_t word;

static int refuse(void) {
    errno = EBADF;
    return -1;
}

/* `fd` is the argument that holds the descriptor. */
#define WRAP(name, fd, version)                                                                    \
    PF_EXPORT int pf_wrapped_##name(word a, word b, word c) {                                      \
        int (*real)(word, word, word) = PF_NEXT(#name);                                            \
        return pf_is_own_descriptor((int)(fd)) ? refuse() : real(a, b, c);                         \
    }                                                                                              \
    PF_EXPORT_AS(pf_wrapped_##name, name, version);

#ifndef __SANITIZE_ADDRESS__ /* ASan calls them before code that is built with ASan can run */
WRAP(fstat, a, "2.33")
WRAP(fstat64, a, "2.33")
WRAP(__fxstat, b, PF_OLDEST)
WRAP(__fxstat64, b, PF_OLDEST)
WRAP(fcntl, a, PF_OLDEST)
WRAP(fcntl64, a, "2.28")
#endif
