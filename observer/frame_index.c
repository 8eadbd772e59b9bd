/* GCC links static programs without .eh_frame_hdr, so their .eh_frame is indexed here. */
#include "maps.h"
#include "unwind/fde.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* For all binaries together: 4 MB. */
enum { MOST_ENTRIES = 512 * 1024, MOST_SECTIONS = 512 };

/* Both count from the binary's first ELF address. */
struct entry {
    uint32_t start, fde;
};

struct frame_index {
    size_t count;
    struct entry entries[];
};

static bool read_exactly(int fd, void *to, size_t length, uint64_t offset) {
    return pf_syscall(pread64, fd, to, length, offset) == (long)length;
}

static bool find_section(int fd, Elf64_Shdr *section) {
    static const char wanted[] = ".eh_frame";
    Elf64_Ehdr header;
    Elf64_Shdr names;
    if (!read_exactly(fd, &header, sizeof header, 0) ||
        !read_exactly(fd, &names, sizeof names, header.e_shoff + header.e_shstrndx * sizeof names))
        return false;
    for (unsigned i = 0; i < pf_min(header.e_shnum, MOST_SECTIONS); i++) {
        char name[sizeof wanted];
        if (read_exactly(fd, section, sizeof *section, header.e_shoff + i * sizeof *section) &&
            section->sh_flags & SHF_ALLOC &&
            read_exactly(fd, name, sizeof name, names.sh_offset + section->sh_name) &&
            memcmp(name, wanted, sizeof wanted) == 0)
            return true;
    }
    return false;
}

/* The section, at its ELF addresses. */
struct section_space {
    struct pf_address_space space;
    int fd;
    Elf64_Shdr section;
};

static bool read_section(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    const struct section_space *own = (const struct section_space *)space;
    memset(to, 0, length);
    return pf_syscall(pread64, own->fd, to, length,
                      own->section.sh_offset + (from - own->section.sh_addr)) > 0;
}

static int by_start(const void *a, const void *b) {
    const uint32_t first = ((const struct entry *)a)->start;
    const uint32_t second = ((const struct entry *)b)->start;
    return (first > second) - (first < second);
}

static struct frame_index *build(int fd, uint64_t base) {
    struct pf_window window;
    static size_t used;
    struct section_space own = {.space.read = read_section, .fd = fd};
    const bool has_section = fd >= 0 && find_section(fd, &own.section);
    const uint64_t size = has_section ? own.section.sh_size : 0;
    const size_t room = pf_min(size / 16, MOST_ENTRIES - used); /* no FDE is smaller */
    struct frame_index *index = calloc(1, sizeof *index + room * sizeof *index->entries);
    pf_window_open(&window, &own.space);
    uint32_t length = 0;
    for (uint64_t at = 0; index && index->count < room && at < size; at += length + 4UL) {
        const uintptr_t address = own.section.sh_addr + at;
        struct pf_fde fde;
        if (!pf_window_read(&window, address, &length, sizeof length) || length < 8)
            break;
        if (pf_fde_read(&window, address, &fde) && fde.start - base <= UINT32_MAX)
            index->entries[index->count++] =
                (struct entry){(uint32_t)(fde.start - base), (uint32_t)(address - base)};
    }
    if (index) {
        qsort(index->entries, index->count, sizeof *index->entries, by_start);
        used += index->count;
    }
    return index;
}

uintptr_t frame_index_find(const struct process *process, const struct mapping *mapping,
                           uintptr_t pc) {
    struct binary *binary = mapping->binary;
    if (!binary->index) {
        const int fd = binary_open(binary, process);
        OCCASIONALLY(binary->index = build(fd, binary->header));
        if (fd >= 0)
            pf_close(fd);
    }
    uintptr_t found = 0;
    for (size_t low = 0, high = binary->index ? binary->index->count : 0; low < high;) {
        const struct entry *middle = &binary->index->entries[(low + high) / 2];
        if (middle->start <= pc - mapping->header) {
            found = mapping->header + middle->fde;
            low = (low + high) / 2 + 1;
        } else {
            high = (low + high) / 2;
        }
    }
    return found;
}
