/* Runs in a signal handler. The format is that of the Linux Standard Base, "Exception Frames". */
#include "unwind/fde.h"

enum {
    INDEX_ENCODING = 0x3b, /* 32-bit offsets from the index: the only one that linkers write */
    MAX_ENTRY_BYTES = 1024 * 1024,
    MAX_AUGMENTATION = 8,
};

static uintptr_t search_index(struct pf_window *window, uintptr_t index, uintptr_t address) {
    struct pf_cursor cursor = {window, index, UINTPTR_MAX, false};
    uint64_t version = pf_read_unsigned(&cursor, 1);
    unsigned frame_encoding = (unsigned)pf_read_unsigned(&cursor, 1);
    unsigned count_encoding = (unsigned)pf_read_unsigned(&cursor, 1);
    if (version != 1 || pf_read_unsigned(&cursor, 1) != INDEX_ENCODING)
        return 0;
    pf_read_pointer(&cursor, frame_encoding);
    uint64_t high = pf_read_pointer(&cursor, count_encoding);
    const uintptr_t table = cursor.at;
    uintptr_t entry = 0;
    for (uint64_t low = 0; low < high && !cursor.failed;) {
        uint64_t middle = low + (high - low) / 2;
        cursor.at = table + middle * 8;
        if (index + (uintptr_t)pf_read_signed(&cursor, 4) <= address) {
            entry = index + (uintptr_t)pf_read_signed(&cursor, 4);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return cursor.failed ? 0 : entry;
}

/* A cursor over the entry at `address`, past its length. */
static struct pf_cursor open_entry(struct pf_window *window, uintptr_t address) {
    struct pf_cursor cursor = {window, address, UINTPTR_MAX, false};
    uint64_t length = pf_read_unsigned(&cursor, 4);
    cursor.failed |= length > MAX_ENTRY_BYTES;
    cursor.end = cursor.at + length;
    return cursor;
}

static void read_augmentation(struct pf_cursor *cursor, const char *letters, struct pf_fde *fde) {
    uint64_t length = pf_read_uleb(cursor);
    struct pf_cursor data = *cursor;
    pf_skip(cursor, length);
    for (; *letters; letters++) {
        if (*letters == 'R')
            fde->pointer_encoding = (unsigned)pf_read_unsigned(&data, 1);
        else if (*letters == 'P')
            pf_read_pointer(&data, (unsigned)pf_read_unsigned(&data, 1) & 0x0f);
        else if (*letters == 'L')
            pf_skip(&data, 1);
        else if (*letters == 'S')
            fde->is_signal_frame = true;
    }
    cursor->failed |= data.failed;
}

/* Returns whether the entries that share it have augmentation data. */
static bool read_common_entry(struct pf_window *window, uintptr_t address, struct pf_fde *fde) {
    struct pf_cursor cursor = open_entry(window, address);
    uint64_t id = pf_read_unsigned(&cursor, 4);
    uint64_t version = pf_read_unsigned(&cursor, 1);
    char letters[MAX_AUGMENTATION + 1] = {0};
    size_t count = 0;
    while (count < MAX_AUGMENTATION && (letters[count] = (char)pf_read_unsigned(&cursor, 1)))
        count++;
    bool augmented = letters[0] == 'z';
    cursor.failed |= id != 0 || (version != 1 && version != 3) || count == MAX_AUGMENTATION ||
                     (count && !augmented);
    fde->code_alignment = pf_read_uleb(&cursor);
    fde->data_alignment = pf_read_sleb(&cursor);
    fde->return_column = version == 1 ? pf_read_unsigned(&cursor, 1) : pf_read_uleb(&cursor);
    if (augmented)
        read_augmentation(&cursor, letters + 1, fde);
    fde->initial = cursor;
    return augmented;
}

bool pf_fde_read(struct pf_window *window, uintptr_t entry, struct pf_fde *fde) {
    *fde = (struct pf_fde){0};
    struct pf_cursor cursor = open_entry(window, entry);
    uint64_t back = pf_read_unsigned(&cursor, 4);
    if (!back)
        return false;
    bool augmented = read_common_entry(window, cursor.at - 4 - back, fde);
    fde->start = pf_read_pointer(&cursor, fde->pointer_encoding);
    fde->end = fde->start + pf_read_pointer(&cursor, fde->pointer_encoding & 0x0f);
    if (augmented)
        pf_skip(&cursor, pf_read_uleb(&cursor));
    fde->own = cursor;
    return !cursor.failed && !fde->initial.failed;
}

bool pf_fde_find(struct pf_window *window, uintptr_t index, uintptr_t address, struct pf_fde *fde) {
    struct pf_address_space *space = window->space;
    uintptr_t entry = 0;
    if (index)
        entry = search_index(window, index, address);
    else if (space->find_unindexed_entry)
        entry = space->find_unindexed_entry(space, address);
    return entry && pf_fde_read(window, entry, fde) && address >= fde->start && address < fde->end;
}
