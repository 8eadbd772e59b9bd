/*
 * The loader's list of binaries, and their dynamic symbols. dlsym is outside libc before glibc
 * 2.34, may allocate, clears the program's dlerror, and waits for any dlopen that is under way.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pf_object {
    const char *path;
    unsigned position; /* in the order of loading */
    bool is_us, follows_us;
    uintptr_t bias, start, end;
    uintptr_t protected_start, protected_end; /* made read-only after relocation */
    const Elf64_Dyn *dynamic;
    const Elf64_Sym *symbols;
    const char *names;
    const char *soname;
    const uint16_t *versions;
    const uint32_t *gnu_hash, *hash;
    struct {
        const Elf64_Rela *first;
        size_t count;
    } relocations[2]; /* of data, and of calls */
};

/* Stops at the first for which `visit` returns true, and says whether there was one. */
bool pf_objects_visit(bool (*visit)(const struct pf_object *, void *), void *data);

/* Finds the binary that holds `address`. */
bool pf_object_at(uintptr_t address, struct pf_object *object);

/* A function or variable that it defines, or NULL. */
void *pf_object_symbol(const struct pf_object *object, const char *name);

/* The first definition in any loaded binary, or NULL. */
void *pf_find_symbol(const char *name);

/* Fills each empty slot with the first definition that follows this library's. */
void pf_find_next(const char *const *names, void **slots, size_t count);
