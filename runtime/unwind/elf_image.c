/* Runs in a signal handler. Another thread may unload the file meanwhile, so it is only copied. */
#include "unwind/elf_image.h"

#include "base/libc.h"
#include "base/system.h"

#include <elf.h>
#include <string.h>

enum { MAX_SEGMENTS = 64, FINGERPRINT_BYTES = 1024 };

uint64_t pf_image_fingerprint(struct pf_address_space *space, uintptr_t header) {
    uint64_t words[FINGERPRINT_BYTES / sizeof(uint64_t)];
    if (!space->read(space, words, header, sizeof words))
        return 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = pf_mix(hash ^ words[i] ^ hash >> 32);
    return hash | 1;
}

static void read_notes(struct pf_address_space *space, const Elf64_Phdr *segment,
                       struct pf_image *image) {
    struct pf_module_record *record = &image->record;
    static unsigned char notes[1024];
    size_t size = pf_min(segment->p_filesz, sizeof notes);
    size_t pad = segment->p_align == 8 ? 7 : 3;
    if (!space->read(space, notes, record->bias + segment->p_vaddr, size))
        return;
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note;
        size_t value = (name + note.n_namesz + pad) & ~pad;
        at = (value + note.n_descsz + pad) & ~pad;
        if (value + note.n_descsz > size || note.n_namesz != 4)
            continue;
        image->is_go |= memcmp(notes + name, "Go\0", 4) == 0;
        if (note.n_type == NT_GNU_BUILD_ID && memcmp(notes + name, "GNU", 4) == 0) {
            record->build_id_length = (uint32_t)pf_min(note.n_descsz, sizeof record->build_id);
            memcpy(record->build_id, notes + value, record->build_id_length);
        }
    }
}

static bool measure(const Elf64_Phdr *segments, unsigned count,
                    const struct pf_code_mapping *mapping, struct pf_module_record *record) {
    const uint64_t page = pf_page_bytes();
    bool placed = false;
    record->start = record->code_start = UINT64_MAX;
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        uint64_t end = segment->p_vaddr + segment->p_memsz;
        record->start = pf_min(record->start, segment->p_vaddr & -page);
        record->end = pf_max(record->end, end);
        if (!(segment->p_flags & PF_X))
            continue;
        record->code_start = pf_min(record->code_start, segment->p_vaddr);
        record->code_end = pf_max(record->code_end, end);
        if (!placed && mapping->offset >= (segment->p_offset & -page) &&
            mapping->offset < segment->p_offset + segment->p_filesz) {
            record->bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
            placed = true;
        }
    }
    return placed;
}

/* A JIT compiler maps its jit-PID.dump as code, so that a profiler learns where that file is. */
static bool is_jitdump(const Elf64_Ehdr *header) {
    return memcmp(header->e_ident, "DTiJ", 4) == 0;
}

bool pf_image_read(struct pf_address_space *space, const struct pf_code_mapping *mapping,
                   struct pf_image *image) {
    static Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;
    struct pf_module_record *record = &image->record;
    *image = (struct pf_image){0};
    if (!space->read(space, &header, mapping->header, sizeof header))
        return false;
    if (is_jitdump(&header)) {
        *record = (struct pf_module_record){.bias = mapping->start, .code_end = 1};
        return true;
    }
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phentsize != sizeof *segments || header.e_phnum > MAX_SEGMENTS ||
        !space->read(space, segments, mapping->header + header.e_phoff,
                     header.e_phnum * sizeof *segments) ||
        !measure(segments, header.e_phnum, mapping, record))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_GNU_EH_FRAME)
            image->frame_index = record->bias + segment->p_vaddr;
        else if (segment->p_type == PT_NOTE)
            read_notes(space, segment, image);
    }
    return true;
}
