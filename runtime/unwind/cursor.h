/* Reads DWARF's encodings from memory that may hold anything. After one bad read all give 0. */
#pragma once

#include "unwind/window.h"

struct pf_cursor {
    struct pf_window *window;
    uintptr_t at, end;
    bool failed;
};

enum { PF_POINTER_OMITTED = 0xff };

uint64_t pf_read_unsigned(struct pf_cursor *cursor, size_t bytes);
int64_t pf_read_signed(struct pf_cursor *cursor, size_t bytes);
uint64_t pf_read_uleb(struct pf_cursor *cursor);
int64_t pf_read_sleb(struct pf_cursor *cursor);

/* A pointer in one of the DW_EH_PE_ encodings. Indirect ones are not followed. */
uintptr_t pf_read_pointer(struct pf_cursor *cursor, unsigned encoding);

void pf_skip(struct pf_cursor *cursor, uint64_t bytes);
