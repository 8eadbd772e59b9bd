/*
 * dlsym(RTLD_NEXT) by hand. The real one is outside libc before glibc 2.34, may allocate, and
 * clears the program's dlerror.
 */
#include "core/next.h"

#include "core/system.h"

#include <link.h>
#include <string.h>

struct tables {
    const Elf64_Sym *symbols;
    const char *names;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *hash;
};

static struct tables tables_of(const struct dl_phdr_info *object, const Elf64_Dyn *entry) {
    struct tables tables = {0};
    for (; entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place; musl and the vDSO do not. */
        uintptr_t address = entry->d_un.d_ptr;
        const void *place =
            (const void *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
        if (entry->d_tag == DT_SYMTAB)
            tables.symbols = place;
        else if (entry->d_tag == DT_STRTAB)
            tables.names = place;
        else if (entry->d_tag == DT_VERSYM)
            tables.versions = place;
        else if (entry->d_tag == DT_GNU_HASH)
            tables.gnu_hash = place;
        else if (entry->d_tag == DT_HASH)
            tables.hash = place;
    }
    return tables;
}

static bool defines(const struct tables *tables, uint32_t index, const char *name) {
    const Elf64_Sym *symbol = &tables->symbols[index];
    bool superseded = tables->versions && (tables->versions[index] & 0x8000);
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           !superseded && strcmp(tables->names + symbol->st_name, name) == 0;
}

static uint32_t index_of(const struct tables *tables, const char *name) {
    if (!tables->gnu_hash) {
        for (uint32_t index = 1; tables->hash && index < tables->hash[1]; index++)
            if (defines(tables, index, name))
                return index;
        return 0;
    }
    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    const uint32_t bucket_count = tables->gnu_hash[0];
    const uint32_t first = tables->gnu_hash[1];
    const uint32_t *buckets = tables->gnu_hash + 4 + 2 * (size_t)tables->gnu_hash[2];
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first];
        if ((link | 1) == (hash | 1) && defines(tables, index, name))
            return index;
        if (link & 1)
            break;
    }
    return 0;
}

struct search {
    const char *const *names;
    void **found;
    size_t count;
    bool past_self;
};

static int visit(struct dl_phdr_info *object, size_t size, void *data) {
    struct search *search = data;
    (void)size;
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *dynamic = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        if (!search->past_self) {
            search->past_self = dynamic == _DYNAMIC;
            return 0;
        }
        struct tables tables = tables_of(object, dynamic);
        for (size_t n = 0; n < search->count && tables.symbols && tables.names; n++) {
            uint32_t index = search->found[n] ? 0 : index_of(&tables, search->names[n]);
            if (index)
                search->found[n] = (void *)(object->dlpi_addr + tables.symbols[index].st_value);
        }
    }
    for (size_t n = 0; n < search->count; n++)
        if (!search->found[n])
            return 0;
    return 1;
}

void *pf_find_function(const char *name) {
    void *found = NULL;
    dl_iterate_phdr(visit, &(struct search){&name, &found, 1, true});
    return found;
}

/* In the order of struct pf_next. */
static const char *const names[] = {
    "sigaction",           "signal",         "sysv_signal", "sigprocmask",
    "pthread_sigmask",     "pthread_create", "thrd_create", "pthread_key_create",
    "pthread_setspecific", "dlclose",        "_exit",
};
enum { COUNT = sizeof names / sizeof *names };
_Static_assert(sizeof(struct pf_next) == COUNT * sizeof(void *), "one name for each member");

static union {
    struct pf_next functions;
    void *slots[COUNT];
} next;
static bool searched;

const struct pf_next *pf_next_again(void) {
    dl_iterate_phdr(visit, &(struct search){names, next.slots, COUNT, false});
    PF_STORE(searched, true);
    return &next.functions;
}

const struct pf_next *pf_next(void) {
    return PF_LOAD(searched) ? &next.functions : pf_next_again();
}
