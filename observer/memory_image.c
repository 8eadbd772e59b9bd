/*
 * Rebuilds a binary that was deleted before it could be opened. What is mapped of it has its code,
 * its unwind tables and its exported names. It has no sections, and no debug information.
 */
#include "maps.h"
#include "spool/step.h"

#include <elf.h>

enum { CHUNK = 64 * 1024, LARGEST_IMAGE = 256 << 20 };

static bool write_at(int fd, const void *bytes, size_t length, uint64_t offset) {
    return offset + length <= pf_min(LARGEST_IMAGE, pf_limit(RLIMIT_FSIZE).rlim_cur) &&
           pf_step_spend((int64_t)length) &&
           pwrite(fd, bytes, length, (off_t)offset) == (ssize_t)length;
}

static bool copy_range(const struct process *process, uintptr_t from, uint64_t length, int fd,
                       uint64_t offset) {
    static unsigned char chunk[CHUNK];
    for (uint64_t done = 0, part; done < length; done += part) {
        part = pf_min(CHUNK, length - done);
        if (!read_process(process, chunk, from + done, part) ||
            !write_at(fd, chunk, part, offset + done))
            return false;
    }
    return true;
}

/* It says where the names are. glibc has added the load's bias to its addresses, and musl has not.
 */
static bool copy_dynamic(const struct process *process, const Elf64_Phdr *segment, uintptr_t bias,
                         int fd) {
    for (uint64_t at = 0; at < pf_min(segment->p_filesz, CHUNK); at += sizeof(Elf64_Dyn)) {
        Elf64_Dyn entry;
        if (!read_process(process, &entry, bias + segment->p_vaddr + at, sizeof entry))
            return false;
        const Elf64_Sxword tag = entry.d_tag;
        if ((tag == DT_SYMTAB || tag == DT_STRTAB || tag == DT_HASH || tag == DT_GNU_HASH ||
             tag == DT_VERSYM) &&
            entry.d_un.d_ptr >= bias)
            entry.d_un.d_ptr -= bias;
        if (!write_at(fd, &entry, sizeof entry, segment->p_offset + at))
            return false;
    }
    return true;
}

bool memory_image_write(const struct process *process, const struct binary *binary, int fd) {
    uintptr_t start = 0;
    for (size_t i = 0; i < process->maps->count; i++) {
        const struct mapping *mapping = &process->maps->mappings[i];
        if (mapping->binary != binary || (start && mapping->header != start))
            continue;
        start = mapping->header;
        if (!copy_range(process, mapping->start, mapping->end - mapping->start, fd,
                        mapping->offset))
            return false;
    }
    Elf64_Ehdr header;
    if (fingerprint_in(process, start) != binary->fingerprint ||
        !read_process(process, &header, start, sizeof header))
        return false;
    for (unsigned i = 0; i < pf_min(header.e_phnum, 64); i++) {
        Elf64_Phdr segment;
        if (!read_process(process, &segment, start + header.e_phoff + i * sizeof segment,
                          sizeof segment) ||
            (segment.p_type == PT_DYNAMIC &&
             !copy_dynamic(process, &segment, start - binary->header, fd)))
            return false;
    }
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    return write_at(fd, &header, sizeof header, 0);
}
