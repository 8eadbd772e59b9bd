/*
 * A cache of the blocks of memory that were read last. Reads come in runs, and each would be a
 * system call. Safe in a signal handler.
 */
#pragma once

#include "unwind/address_space.h"

enum { PF_WINDOW_BYTES = 512, PF_WINDOW_BLOCKS = 8 };

struct pf_window {
    struct pf_address_space *space;
    unsigned filled; /* how many blocks have been read */
    uintptr_t starts[PF_WINDOW_BLOCKS];
    unsigned char blocks[PF_WINDOW_BLOCKS][PF_WINDOW_BYTES];
};

/* Empties it, since the memory may have changed. */
static inline void pf_window_open(struct pf_window *window, struct pf_address_space *space) {
    window->space = space;
    window->filled = 0;
}

/* Copies `length` bytes, all or none. */
bool pf_window_read(struct pf_window *window, uintptr_t from, void *to, size_t length);
