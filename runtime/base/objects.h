/*
 * The loader's list of binaries, and their dynamic symbols. dlsym is outside libc before glibc
 * 2.34, may allocate, clears the program's dlerror, and waits for any dlopen that is under way.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In an entry of `versions`: the symbol is found only by a reference that names its version. */
enum { PF_HIDDEN_VERSION = 0x8000 };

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

/* The same one's place in `symbols`, or 0. */
uint32_t pf_object_index(const struct pf_object *object, const char *name);

uint32_t pf_object_symbol_count(const struct pf_object *object);

/* Makes a part of its tables of symbols writable, or read-only again. */
bool pf_object_protect(const struct pf_object *object, const void *start, const void *end,
                       bool writable);

/* From now on, whatever binds to one of its symbols gets `address`. */
void pf_object_redirect(const struct pf_object *object, const char *name, const void *address);

/* The first definition in any loaded binary, or NULL. */
void *pf_find_symbol(const char *name);

/* Fills each empty slot with the first definition that follows this library's. */
void pf_find_next(const char *const *names, void **slots, size_t count);

bool pf_is_glibc(void);

/*
 * These two are for names that libc has: its own definition, and the first that follows this
 * library's. They take no lock, and are safe in a signal handler.
 */
void *pf_libc_symbol(const char *name);
void *pf_next_symbol(const char *name);

/* The same, looked up once for each place that uses them. */
#define PF_IN_LIBC(name) PF_CACHED(pf_libc_symbol(name))
#define PF_NEXT(name) PF_CACHED(pf_next_symbol(name))
#define PF_CACHED(lookup)                                                                          \
    __extension__({                                                                                \
        static void *cached;                                                                       \
        void *found = __atomic_load_n(&cached, __ATOMIC_RELAXED);                                  \
        if (__builtin_expect(!found, 0))                                                           \
            __atomic_store_n(&cached, found = (lookup), __ATOMIC_RELAXED);                         \
        found;                                                                                     \
    })
