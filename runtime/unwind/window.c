/* Runs in a signal handler. */
#include "unwind/window.h"

#include "base/system.h"

#include <string.h>

static const unsigned char *block_at(struct pf_window *window, uintptr_t start) {
    for (unsigned i = 0; i < pf_min(window->filled, PF_WINDOW_BLOCKS); i++)
        if (window->starts[i] == start)
            return window->blocks[i];
    unsigned oldest = window->filled++ % PF_WINDOW_BLOCKS;
    bool copied =
        window->space->read(window->space, window->blocks[oldest], start, PF_WINDOW_BYTES);
    window->starts[oldest] = copied ? start : 1; /* no block starts there */
    return copied ? window->blocks[oldest] : NULL;
}

bool pf_window_read(struct pf_window *window, uintptr_t from, void *to, size_t length) {
    for (unsigned char *out = to; length > 0;) {
        uintptr_t start = from / PF_WINDOW_BYTES * PF_WINDOW_BYTES;
        const unsigned char *block = block_at(window, start);
        if (!block)
            return false;
        size_t part = pf_min(length, start + PF_WINDOW_BYTES - from);
        memcpy(out, block + (from - start), part);
        out += part;
        from += part;
        length -= part;
    }
    return true;
}
