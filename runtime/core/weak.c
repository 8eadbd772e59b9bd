#include "core/weak.h"

#include "core/objects.h"
#include "core/system.h"

#include <string.h>
#include <sys/auxv.h>

enum pf_family_kind pf_family_of(const char *name) {
    if (strncmp(name + (*name == 'P'), "MPI_", 4) == 0)
        return PF_MPI_FAMILY;
    bool is_openmp = strncmp(name, "GOMP_", 5) == 0 || strncmp(name, "omp_", 4) == 0;
    return is_openmp ? PF_OPENMP_FAMILY : PF_NO_FAMILY;
}

static bool is_probe(const struct pf_object *object, const Elf64_Sym *symbol) {
    return symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_WEAK &&
           pf_family_of(object->names + symbol->st_name);
}

/* Undefined symbols come before the hashed ones, and are few. */
static bool may_probe(const struct pf_object *object) {
    for (uint32_t index = 1; object->gnu_hash && index < object->gnu_hash[1]; index++)
        if (is_probe(object, &object->symbols[index]))
            return true;
    return !object->gnu_hash || object->gnu_hash[1] <= 1;
}

static void clear(const struct pf_object *object, void **slot) {
    const uintptr_t size = getauxval(AT_PAGESZ);
    const uintptr_t page = (uintptr_t)slot / size * size;
    /* The loader protects whole pages only. */
    bool is_protected =
        page + size > object->protected_start && page + size <= object->protected_end;
    if (mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0)
        return;
    *slot = NULL;
    if (is_protected)
        mprotect((void *)page, size, PROT_READ);
}

static bool withdraw(const struct pf_object *object, void *data) {
    const struct pf_object *us = data;
    if (!may_probe(object))
        return false;
    for (size_t i = 0; i < object->relocations[0].count; i++) {
        const Elf64_Rela *relocation = &object->relocations[0].first[i];
        const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
        void **slot = (void **)(object->bias + relocation->r_offset);
        /* A slot below the protected part may be in code, which must stay as it is. */
        if (!is_probe(object, symbol) || (uintptr_t)slot % sizeof *slot ||
            (uintptr_t)slot < (object->protected_start ?: (uintptr_t)object->dynamic) ||
            (uintptr_t)*slot < us->start || (uintptr_t)*slot >= us->end)
            continue;
        const char *name = object->names + symbol->st_name;
        void *real = NULL;
        pf_find_next(&name, &real, 1);
        if (!real)
            clear(object, slot);
    }
    return false;
}

void pf_weak_withdraw(void) {
    struct pf_object us;
    if (pf_object_at((uintptr_t)pf_weak_withdraw, &us))
        pf_objects_visit(withdraw, &us);
}

static uint32_t symbol_count(const struct pf_object *object) {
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

void pf_weak_hide_mpi(void) {
    static const char *const names[] = {"MPI_Init", "PMPI_Init"};
    void *real[2] = {NULL, NULL};
    struct pf_object us;
    pf_find_next(names, real, 2);
    if (real[0] || real[1] || !pf_object_at((uintptr_t)pf_weak_hide_mpi, &us))
        return;
    Elf64_Sym *symbols = (Elf64_Sym *)us.symbols;
    const uint32_t count = symbol_count(&us);
    const uintptr_t first = (uintptr_t)symbols & -getauxval(AT_PAGESZ);
    const size_t bytes = (uintptr_t)(symbols + count) - first;
    /* Some linkers put them in one segment with the code. */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)us.start;
    const Elf64_Phdr *segment = (const Elf64_Phdr *)(us.start + header->e_phoff);
    while (segment->p_type != PT_LOAD)
        segment++;
    const int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (!count || mprotect((void *)first, bytes, protection | PROT_WRITE) != 0)
        return;
    for (uint32_t index = us.gnu_hash[1]; index < count; index++)
        if (pf_family_of(us.names + symbols[index].st_name) == PF_MPI_FAMILY)
            symbols[index].st_value = 0; /* which loaders take for no definition */
    mprotect((void *)first, bytes, protection);
}
