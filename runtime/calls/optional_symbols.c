#include "calls/optional_symbols.h"

#include "base/libc.h"
#include "base/objects.h"
#include "base/system.h"

#include <string.h>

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

/* A slot below the protected part may be in code, which must stay as it is. */
static bool is_bound_to(const struct pf_object *us, const struct pf_object *object, void **slot) {
    return (uintptr_t)slot % sizeof *slot == 0 &&
           (uintptr_t)slot >= (object->protected_start ?: (uintptr_t)object->dynamic) &&
           (uintptr_t)*slot >= us->start && (uintptr_t)*slot < us->end;
}

static void rebind(const struct pf_object *object, void **slot, void *function) {
    const uintptr_t size = pf_page_bytes();
    const uintptr_t page = (uintptr_t)slot / size * size;
    /* The loader protects whole pages only. */
    bool is_protected =
        page + size > object->protected_start && page + size <= object->protected_end;
    if (pf_syscall(mprotect, page, size, PROT_READ | PROT_WRITE) != 0)
        return;
    *slot = function;
    if (is_protected)
        pf_syscall(mprotect, page, size, PROT_READ);
}

static bool withdraw(const struct pf_object *object, void *data) {
    const struct pf_object *us = data;
    if (!may_probe(object))
        return false;
    for (size_t i = 0; i < object->relocations[0].count; i++) {
        const Elf64_Rela *relocation = &object->relocations[0].first[i];
        const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
        void **slot = (void **)(object->bias + relocation->r_offset);
        if (!is_probe(object, symbol) || !is_bound_to(us, object, slot))
            continue;
        const char *name = object->names + symbol->st_name;
        void *real = NULL;
        pf_find_next(&name, &real, 1);
        if (!real)
            rebind(object, slot, NULL);
    }
    return false;
}

void pf_clear_weak_references(void) {
    struct pf_object us;
    if (pf_object_at((uintptr_t)pf_clear_weak_references, &us))
        pf_objects_visit(withdraw, &us);
}

enum { MOST_SYMBOLS = 1024 /* as in resolvers.S */, RESOLVER_BYTES = 16, FIRST_VERSION = 2 };

extern const char pf_weak_resolvers[] PF_HIDDEN;
static struct pf_object runtime;
static uint32_t wrappers[MOST_SYMBOLS]; /* the values that resolvers have taken the place of */

/* The loader calls it as it binds a reference, when all of a dlopen's libraries are mapped. */
PF_HIDDEN void *pf_weak_resolve(uint32_t index) {
    const char *name = runtime.names + runtime.symbols[index].st_name;
    void *real = NULL;
    pf_find_next(&name, &real, 1);
    return real ? (void *)(runtime.bias + wrappers[index]) : NULL;
}

/*
 * glibc binds a reference with no version to a hidden symbol of a library's first version, and its
 * dlsym skips that symbol. The resolver then gives the reference NULL unless there is a function.
 */
static void offer_to_later_libraries(uint32_t index) {
    Elf64_Sym *symbol = (Elf64_Sym *)&runtime.symbols[index];
    wrappers[index] = (uint32_t)symbol->st_value;
    symbol->st_value = (uintptr_t)pf_weak_resolvers + (size_t)index * RESOLVER_BYTES - runtime.bias;
    symbol->st_info = ELF64_ST_INFO(STB_GLOBAL, STT_GNU_IFUNC);
    ((uint16_t *)runtime.versions)[index] = PF_HIDDEN_VERSION | FIRST_VERSION;
}

/* Gives the MPI calls that the loader has already bound to a wrapper the library's own function. */
static bool bypass_mpi_wrappers(const struct pf_object *object, void *data) {
    void *const *real = data; /* by the index of our symbol */
    for (unsigned table = 0; table < 2 && !object->is_us; table++) {
        for (size_t i = 0; i < object->relocations[table].count; i++) {
            const Elf64_Rela *relocation = &object->relocations[table].first[i];
            void **slot = (void **)(object->bias + relocation->r_offset);
            if (!ELF64_R_SYM(relocation->r_info) || !is_bound_to(&runtime, object, slot))
                continue;
            const char *name =
                object->names + object->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
            const uint32_t index = pf_object_index(&runtime, name);
            if (pf_family_of(name) == PF_MPI_FAMILY && index < MOST_SYMBOLS && real[index] &&
                (uintptr_t)*slot == runtime.bias + runtime.symbols[index].st_value)
                rebind(object, slot, real[index]);
        }
    }
    return false;
}

void pf_hide_unused_wrappers(enum pf_mpi_use use) {
    static const char *const signs[] = {"MPI_Init", "PMPI_Init", "GOMP_barrier"};
    static const char *names[MOST_SYMBOLS];
    static void *real[MOST_SYMBOLS];
    void *found[3] = {0};
    pf_find_next(signs, found, 3);
    if (!pf_object_at((uintptr_t)pf_hide_unused_wrappers, &runtime) || !runtime.versions)
        return;
    const uint32_t count = (uint32_t)pf_min(pf_object_symbol_count(&runtime), MOST_SYMBOLS);
    const uint32_t first = count ? runtime.gnu_hash[1] : 0;
    const bool has_mpi = found[0] || found[1];
    const bool is_linked = has_mpi || found[2];
    if (is_linked) { /* it may lack the newer calls */
        for (uint32_t index = first; index < count; index++)
            names[index] = runtime.names + runtime.symbols[index].st_name;
        pf_find_next(names + first, real + first, count - first);
    }
    if (has_mpi && use == PF_MPI_UNRECORDED)
        pf_objects_visit(bypass_mpi_wrappers, real);
    const bool offers = use == PF_MPI_EXPECTED && !has_mpi && pf_is_glibc();
    const void *start =
        (const void *)pf_min((uintptr_t)runtime.symbols, (uintptr_t)runtime.versions);
    const void *end = (const void *)pf_max((uintptr_t)(runtime.symbols + count),
                                           (uintptr_t)(runtime.versions + count));
    if (!count || !pf_object_protect(&runtime, start, end, true))
        return;
    for (uint32_t index = first; index < count; index++) {
        Elf64_Sym *symbol = (Elf64_Sym *)&runtime.symbols[index];
        const enum pf_family_kind family = pf_family_of(runtime.names + symbol->st_name);
        const bool is_used =
            is_linked && real[index] && (family != PF_MPI_FAMILY || use != PF_MPI_UNRECORDED);
        /* Those under libgomp's versions are bound only to what was linked against libgomp. */
        if (!family || is_used || runtime.versions[index] >= FIRST_VERSION)
            continue;
        if (offers && family == PF_MPI_FAMILY)
            offer_to_later_libraries(index);
        else
            symbol->st_value = 0; /* which loaders take for no definition */
    }
    pf_object_protect(&runtime, start, end, false);
}
