/* Finds a function's entry in .eh_frame, through the sorted index in .eh_frame_hdr. */
#pragma once

#include "unwind/cursor.h"

struct pf_fde {
    uintptr_t start, end;     /* of the function */
    struct pf_cursor initial; /* the instructions that it shares with others */
    struct pf_cursor own;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    unsigned pointer_encoding;
    bool is_signal_frame;
};

bool pf_fde_find(struct pf_window *window, uintptr_t index, uintptr_t address, struct pf_fde *fde);

/* False if the entry of .eh_frame at `entry` is no FDE. */
bool pf_fde_read(struct pf_window *window, uintptr_t entry, struct pf_fde *fde);
