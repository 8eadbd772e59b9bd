#include "sources/probes/patch.h"

#include "base/libc.h"
#include "base/objects.h"
#include "sources/probes/plan.h"
#include "sources/probes/stubs.h"
#include "sources/probes/thunks.h"

#include <link.h>
#include <string.h>

struct loaded {
    const char *name;
    uintptr_t bias;
    const Elf64_Phdr *segments, *end;
};

static int is_named(struct dl_phdr_info *info, size_t size, void *data) {
    struct loaded *loaded = data;
    (void)size;
    const char *slash = info->dlpi_name ? strrchr(info->dlpi_name, '/') : NULL;
    /* The program comes first. */
    if (*loaded->name && !(slash && strcmp(slash + 1, loaded->name) == 0))
        return 0;
    *loaded = (struct loaded){loaded->name, info->dlpi_addr, info->dlpi_phdr,
                              info->dlpi_phdr + info->dlpi_phnum};
    return 1;
}

static bool holds(const struct loaded *loaded, uint64_t address, uint64_t length, unsigned flags) {
    for (const Elf64_Phdr *segment = loaded->segments; segment < loaded->end; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
            address >= segment->p_vaddr && address + length <= segment->p_vaddr + segment->p_filesz)
            return true;
    return false;
}

static bool is_as_planned(const struct pf_probe_plan *plan, const struct pf_probed_binary *binary,
                          const struct loaded *loaded) {
    if (binary->proof_length &&
        (!holds(loaded, binary->proof, binary->proof_length, PF_R) ||
         pf_crc((void *)(loaded->bias + binary->proof), binary->proof_length) != binary->proof_crc))
        return false;
    const struct pf_patch *patches = (void *)pf_probe_plan_at(plan, binary->patches);
    for (const struct pf_patch *patch = patches; patch < patches + binary->patch_count; patch++)
        if (!holds(loaded, patch->address, patch->length, PF_R | PF_X) ||
            memcmp((void *)(loaded->bias + patch->address), pf_probe_plan_at(plan, patch->bytes),
                   patch->length) != 0)
            return false;
    return true;
}

static uint32_t adjusted(uint32_t word, enum pf_field field, int64_t bytes) {
    if (field == PF_FIELD_REL32)
        return word + (uint32_t)bytes;
    if (field == PF_FIELD_BRANCH)
        return (word & 0xfc000000) | ((word + (uint32_t)(bytes / 4)) & 0x03ffffff);
    const uint32_t pages = ((word >> 3 & 0x1ffffc) | (word >> 29 & 3)) + (uint32_t)(bytes / 4096);
    return (word & 0x9f00001f) | (pages & 3) << 29 | (pages & 0x1ffffc) << 3;
}

static void fix_up(const struct pf_probe_plan *plan, const struct pf_probed_binary *binary,
                   int64_t to_stubs) {
    const struct pf_fixup *fixups = (void *)pf_probe_plan_at(plan, binary->fixups);
    for (const struct pf_fixup *fixup = fixups; fixup < fixups + binary->fixup_count; fixup++) {
        uint32_t word;
        memcpy(&word, pf_probe_plan_at(plan, fixup->offset), sizeof word);
        word = adjusted(word, fixup->field, fixup->is_in_stubs ? -to_stubs : to_stubs);
        memcpy(pf_probe_plan_at(plan, fixup->offset), &word, sizeof word);
    }
}

static bool fill(const struct pf_probe_plan *plan, const struct pf_probed_binary *binary,
                 char *stubs) {
    static pf_thunk *const thunks[PF_ACTIONS] = {
        [PF_ACTION_ENTER] = pf_enter_thunk,   [PF_ACTION_EXIT] = pf_exit_thunk,
        [PF_ACTION_RESUME] = pf_resume_thunk, [PF_ACTION_ITERATE] = pf_iterate_thunk,
        [PF_ACTION_COVER] = pf_cover_thunk,
    };
    memset(stubs - binary->flags_length, 1, binary->flags_length);
    memcpy(stubs, pf_probe_plan_at(plan, binary->stubs), binary->stubs_length);
    memcpy(stubs, (const void *)thunks, sizeof thunks);
    __builtin___clear_cache(stubs, stubs + binary->stubs_length);
    return pf_syscall(mprotect, stubs, binary->stubs_length, PROT_READ | PROT_EXEC) == 0;
}

/* The code stays executable throughout, since a policy may refuse to make it so again. */
static bool protect(const struct loaded *loaded, bool writable) {
    bool done = true;
    for (const Elf64_Phdr *segment = loaded->segments; segment < loaded->end; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        const uintptr_t start = loaded->bias + segment->p_vaddr;
        const uintptr_t page = start & -pf_page_bytes();
        const int write = writable || segment->p_flags & PF_W ? PROT_WRITE : 0;
        done &= pf_syscall(mprotect, page, start - page + segment->p_memsz,
                           PROT_READ | PROT_EXEC | write) == 0;
    }
    return done;
}

static bool write_patches(const struct pf_probe_plan *plan, const struct pf_probed_binary *binary,
                          const struct loaded *loaded) {
    const struct pf_patch *patch = (void *)pf_probe_plan_at(plan, binary->patches);
    const bool writable = protect(loaded, true);
    for (uint32_t left = writable ? binary->patch_count : 0; left > 0; left--, patch++) {
        char *place = (char *)(loaded->bias + patch->address);
        memcpy(place, pf_probe_plan_at(plan, patch->bytes + patch->length), patch->length);
        __builtin___clear_cache(place, place + patch->length);
    }
    protect(loaded, false);
    return writable;
}

const char *pf_patch_binary(const struct pf_probe_plan *plan, const struct pf_probed_binary *binary,
                            uintptr_t *code) {
    struct loaded loaded = {.name = pf_probe_plan_at(plan, binary->name)};
    __typeof__(dl_iterate_phdr) *iterate = PF_IN_LIBC("dl_iterate_phdr");
    if (!iterate(is_named, &loaded))
        return "is not loaded";
    if (!is_as_planned(plan, binary, &loaded))
        return "has changed since it was instrumented";
    char *stubs = pf_stubs_map(binary, loaded.bias);
    if (!stubs)
        return "has no free memory near it";
    fix_up(plan, binary, (int64_t)((uintptr_t)stubs - loaded.bias));
    if (!fill(plan, binary, stubs) || !write_patches(plan, binary, &loaded)) {
        pf_stubs_unmap(binary, stubs);
        return "cannot be patched, since this system forbids changes to code";
    }
    pf_stubs_add((struct pf_stubs){(uintptr_t)stubs, loaded.bias, binary,
                                   (void *)pf_probe_plan_at(plan, binary->origins)});
    *code = loaded.bias + binary->code;
    return NULL;
}
