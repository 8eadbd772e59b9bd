/* Runs in a signal handler. */
#include "interpreters/exports.h"

#include <elf.h>

enum { MOST_SEGMENTS = 64, MOST_ENTRIES = 512, LONGEST_CHAIN = 256 };

bool pf_exports_open(struct pf_exports *exports, struct pf_peek *peek, uintptr_t header,
                     uintptr_t bias) {
    *exports = (struct pf_exports){.peek = peek, .bias = bias};
    Elf64_Ehdr file;
    Elf64_Phdr segment = {0};
    pf_peek_copy(peek, &file, header, sizeof file);
    for (unsigned i = 0; i < pf_min(file.e_phnum, MOST_SEGMENTS) && segment.p_type != PT_DYNAMIC;
         i++)
        pf_peek_copy(peek, &segment, header + file.e_phoff + i * sizeof segment, sizeof segment);
    if (segment.p_type != PT_DYNAMIC)
        return !peek->has_failed;
    Elf64_Dyn entry = {.d_tag = DT_NEEDED};
    for (unsigned i = 0; i < MOST_ENTRIES && entry.d_tag != DT_NULL; i++) {
        pf_peek_copy(peek, &entry, bias + segment.p_vaddr + i * sizeof entry, sizeof entry);
        /* glibc adds the bias to these in place, and musl does not. */
        const uintptr_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < bias ? bias : 0);
        if (entry.d_tag == DT_SYMTAB)
            exports->symbols = address;
        else if (entry.d_tag == DT_STRTAB)
            exports->names = address;
        else if (entry.d_tag == DT_GNU_HASH)
            exports->gnu_hash = address;
    }
    return exports->symbols && exports->names;
}

struct pf_span pf_export(const struct pf_exports *exports, const char *name) {
    struct pf_peek *peek = exports->peek;
    struct {
        uint32_t buckets, first_symbol, filter_words, filter_shift;
    } table;
    if (!exports->gnu_hash || !pf_peek_copy(peek, &table, exports->gnu_hash, sizeof table) ||
        !table.buckets)
        return (struct pf_span){0};
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uintptr_t buckets = exports->gnu_hash + sizeof table + table.filter_words * 8UL;
    const uintptr_t chains = buckets + table.buckets * 4UL;
    uint32_t index = (uint32_t)pf_peek_int(peek, buckets + hash % table.buckets * 4UL);
    for (unsigned step = 0; index >= table.first_symbol && step < LONGEST_CHAIN; step++, index++) {
        /* A symbol's hash, but for its lowest bit, which marks the end of a chain. */
        const uint32_t link =
            (uint32_t)pf_peek_int(peek, chains + (index - table.first_symbol) * 4UL);
        Elf64_Sym symbol;
        if ((link | 1) == (hash | 1) &&
            pf_peek_copy(peek, &symbol, exports->symbols + index * sizeof symbol, sizeof symbol) &&
            symbol.st_shndx != SHN_UNDEF &&
            pf_peek_equals(peek, exports->names + symbol.st_name, name))
            return (struct pf_span){exports->bias + symbol.st_value,
                                    exports->bias + symbol.st_value + symbol.st_size};
        if (link & 1)
            break;
    }
    return (struct pf_span){0};
}
