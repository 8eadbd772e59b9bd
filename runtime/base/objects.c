/* Its lookups in libc run in a signal handler. */
#include "base/objects.h"

#include "base/system.h"

#include <link.h>
#include <string.h>

/* Where glibc's and musl's loaders keep their lists. Each has one of the two. */
#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));

static void read_dynamic(struct pf_object *object) {
    uint64_t soname = 0;
    size_t relative = 0;
    for (const Elf64_Dyn *entry = object->dynamic; entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place; musl and the vDSO do not. */
        uintptr_t value = entry->d_un.d_ptr;
        const void *place = (const void *)(value < object->bias ? value + object->bias : value);
        if (entry->d_tag == DT_SYMTAB)
            object->symbols = place;
        else if (entry->d_tag == DT_STRTAB)
            object->names = place;
        else if (entry->d_tag == DT_VERSYM)
            object->versions = place;
        else if (entry->d_tag == DT_GNU_HASH)
            object->gnu_hash = place;
        else if (entry->d_tag == DT_HASH)
            object->hash = place;
        else if (entry->d_tag == DT_SONAME)
            soname = value;
        else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
            object->relocations[entry->d_tag == DT_JMPREL].first = place;
        else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
            object->relocations[entry->d_tag == DT_PLTRELSZ].count = value / sizeof(Elf64_Rela);
        else if (entry->d_tag == DT_RELACOUNT)
            relative = value;
    }
    /* These come first, name no symbol, and are nearly all of a large library's. */
    if (relative && relative <= object->relocations[0].count) {
        object->relocations[0].first += relative;
        object->relocations[0].count -= relative;
    }
    if (soname && object->names)
        object->soname = object->names + soname;
}

struct tour {
    bool (*visit)(const struct pf_object *, void *);
    void *data;
    unsigned position;
    bool past_us;
};

static int describe(struct dl_phdr_info *info, size_t size, void *data) {
    struct tour *tour = data;
    (void)size;
    struct pf_object object = {
        .path = info->dlpi_name ? info->dlpi_name : "",
        .position = tour->position++,
        .follows_us = tour->past_us,
        .bias = info->dlpi_addr,
        .start = UINTPTR_MAX,
    };
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        uintptr_t start = object.bias + header->p_vaddr;
        if (header->p_type == PT_DYNAMIC) {
            object.dynamic = (const void *)start;
        } else if (header->p_type == PT_GNU_RELRO) {
            object.protected_start = start;
            object.protected_end = start + header->p_memsz;
        } else if (header->p_type == PT_LOAD) {
            object.start = pf_min(object.start, start);
            object.end = pf_max(object.end, start + header->p_memsz);
        }
    }
    if (!object.dynamic)
        return 0;
    object.is_us = object.dynamic == _DYNAMIC;
    tour->past_us |= object.is_us;
    const char *slash = strrchr(object.path, '/');
    object.soname = slash ? slash + 1 : object.path;
    read_dynamic(&object);
    return object.symbols && object.names && tour->visit(&object, tour->data);
}

bool pf_objects_visit(bool (*visit)(const struct pf_object *, void *), void *data) {
    __typeof__(dl_iterate_phdr) *iterate = PF_IN_LIBC("dl_iterate_phdr");
    return iterate(describe, &(struct tour){.visit = visit, .data = data});
}

static bool holds(const struct pf_object *object, void *data) {
    struct pf_object *wanted = data;
    if (wanted->start < object->start || wanted->start >= object->end)
        return false;
    *wanted = *object;
    return true;
}

bool pf_object_at(uintptr_t address, struct pf_object *object) {
    object->start = address;
    return pf_objects_visit(holds, object);
}

/* Not strcmp: a sanitizer intercepts that, and calls our wrappers before it is ready for it. */
static bool is_same(const char *a, const char *b) {
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b;
}

/* Keeps the default version of a symbol, or one that is only there for old programs. */
static void consider(const struct pf_object *object, uint32_t index, const char *name,
                     uint32_t *best) {
    const Elf64_Sym *symbol = &object->symbols[index];
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    bool superseded = object->versions && (object->versions[index] & PF_HIDDEN_VERSION);
    if (symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_OBJECT) &&
        !(superseded && *best) && is_same(object->names + symbol->st_name, name))
        *best = index;
}

uint32_t pf_object_index(const struct pf_object *object, const char *name) {
    uint32_t best = 0;
    if (!object->gnu_hash) {
        for (uint32_t index = 1; object->hash && index < object->hash[1]; index++)
            consider(object, index, name, &best);
        return best;
    }
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t bucket_count = object->gnu_hash[0];
    const uint32_t first = object->gnu_hash[1];
    const uint32_t *buckets = object->gnu_hash + 4 + 2 * (size_t)object->gnu_hash[2];
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first];
        if ((link | 1) == (hash | 1))
            consider(object, index, name, &best);
        if (link & 1)
            break;
    }
    return best;
}

void *pf_object_symbol(const struct pf_object *object, const char *name) {
    uint32_t index = pf_object_index(object, name);
    return index ? (void *)(object->bias + object->symbols[index].st_value) : NULL;
}

struct search {
    const char *const *names;
    void **slots;
    size_t count;
    bool anywhere;
};

static bool fill(const struct pf_object *object, void *data) {
    const struct search *search = data;
    bool all = true;
    for (size_t i = 0; i < search->count; i++) {
        if (!search->slots[i] && (search->anywhere || object->follows_us))
            search->slots[i] = pf_object_symbol(object, search->names[i]);
        all &= search->slots[i] != NULL;
    }
    return all;
}

void *pf_find_symbol(const char *name) {
    void *found = NULL;
    pf_objects_visit(fill, &(struct search){&name, &found, 1, true});
    return found;
}

void pf_find_next(const char *const *names, void **slots, size_t count) {
    pf_objects_visit(fill, &(struct search){names, slots, count, false});
}

/*
 * The first definition from `link` on. It takes no lock, so it is for what libc defines: the walk
 * then ends among the libraries that the program started with, which are never unloaded.
 */
static void *find_from(const struct link_map *link, const char *name, struct pf_object *object) {
    for (; link; link = link->l_next) {
        *object = (struct pf_object){.path = "", .bias = link->l_addr, .dynamic = link->l_ld};
        if (!object->dynamic)
            continue;
        read_dynamic(object);
        void *found = object->symbols && object->names ? pf_object_symbol(object, name) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static const struct link_map *first_link(void) {
    return (pf_is_glibc() ? &_r_debug : _dl_debug_addr)->r_map;
}

bool pf_is_glibc(void) {
    return &_r_debug != NULL;
}

void *pf_libc_symbol(const char *name) {
    struct pf_object libc;
    /* Every libc has this one, and no tool intercepts it. */
    return find_from(first_link(), "__ctype_b_loc", &libc) ? pf_object_symbol(&libc, name) : NULL;
}

void *pf_next_symbol(const char *name) {
    const struct link_map *link = first_link();
    while (link->l_ld != _DYNAMIC)
        link = link->l_next;
    return find_from(link->l_next, name, &(struct pf_object){0});
}

uint32_t pf_object_symbol_count(const struct pf_object *object) {
    const uint32_t *table = object->gnu_hash;
    if (!table)
        return 0;
    /* The last symbol ends the chain that starts last. */
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2];
    uint32_t last = table[1];
    for (uint32_t i = 0; i < table[0]; i++)
        last = (uint32_t)pf_max(last, buckets[i]);
    while (!(buckets[table[0] + last - table[1]] & 1))
        last++;
    return last + 1;
}

bool pf_object_protect(const struct pf_object *object, const void *start, const void *end,
                       bool writable) {
    unsigned long (*auxv)(unsigned long) = PF_IN_LIBC("getauxval");
    const uintptr_t first = (uintptr_t)start & -auxv(AT_PAGESZ);
    /* Some linkers put the symbols in one segment with the code. */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object->start;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)(object->start + header->e_phoff);
    while (segment->p_type != PT_LOAD)
        segment++;
    if (segment->p_flags & PF_W ||
        (uintptr_t)end > object->bias + segment->p_vaddr + segment->p_memsz)
        return false;
    const int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    return pf_syscall(mprotect, first, (uintptr_t)end - first,
                      protection | (writable ? PROT_WRITE : 0)) == 0;
}

void pf_object_redirect(const struct pf_object *object, const char *name, const void *address) {
    const uint32_t index = pf_object_index(object, name);
    Elf64_Sym *symbol = (Elf64_Sym *)&object->symbols[index];
    if (!index || !address || !pf_object_protect(object, symbol, symbol + 1, true))
        return;
    symbol->st_value = (uintptr_t)address - object->bias;
    pf_object_protect(object, symbol, symbol + 1, false);
}
