/* Runs in a signal handler. */
#include "unwind/cursor.h"

void pf_skip(struct pf_cursor *cursor, uint64_t bytes) {
    if (cursor->at > cursor->end || bytes > cursor->end - cursor->at)
        cursor->failed = true;
    else
        cursor->at += bytes;
}

uint64_t pf_read_unsigned(struct pf_cursor *cursor, size_t bytes) {
    uint64_t value = 0;
    uintptr_t from = cursor->at;
    pf_skip(cursor, bytes);
    if (cursor->failed || !pf_window_read(cursor->window, from, &value, bytes)) {
        cursor->failed = true;
        return 0;
    }
    return value;
}

int64_t pf_read_signed(struct pf_cursor *cursor, size_t bytes) {
    unsigned unused = 64 - 8 * (unsigned)bytes;
    return (int64_t)(pf_read_unsigned(cursor, bytes) << unused) >> unused;
}

static uint64_t read_leb(struct pf_cursor *cursor, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = pf_read_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return value;
    }
    cursor->failed = true;
    return 0;
}

uint64_t pf_read_uleb(struct pf_cursor *cursor) {
    return read_leb(cursor, false);
}

int64_t pf_read_sleb(struct pf_cursor *cursor) {
    return (int64_t)read_leb(cursor, true);
}

uintptr_t pf_read_pointer(struct pf_cursor *cursor, unsigned encoding) {
    enum { SIGNED = 0x08, RELATION = 0x70, PC_RELATIVE = 0x10, LEB = 1 };
    static const unsigned char sizes[8] = {8, 0, 2, 4, 8};
    uintptr_t base = (encoding & RELATION) == PC_RELATIVE ? cursor->at : 0;
    size_t size = sizes[encoding & 7];
    if ((encoding & RELATION) > PC_RELATIVE || (!size && (encoding & 7) != LEB)) {
        cursor->failed = true;
        return 0;
    }
    if (!size)
        return base + read_leb(cursor, encoding & SIGNED);
    return base + (encoding & SIGNED ? (uint64_t)pf_read_signed(cursor, size)
                                     : pf_read_unsigned(cursor, size));
}
