/* Runs in a signal handler. */
#include "process/modules.h"

#include "base/memory.h"
#include "base/real_libc.h"
#include "base/system.h"
#include "spool/spool.h"
#include "unwind/elf_image.h"

#include <string.h>

#define ONE_UNLOAD (UINT64_C(1) << 32)

enum {
    /* Generated code is in no module, and must not make every sample scan: 0.5 % of the time. */
    FRUITLESS_PAUSE = 200,
    ROUTINE_PAUSE = 2000,
};

struct pf_module pf_modules[PF_MAX_MODULES];

uint32_t pf_module_count PF_HOT_DATA;

static bool scanning;
static struct {
    uint64_t number, unloads, ended_ns, cost_ns;
} scan;

/* While a dlclose is under way a check holds for no time, so it is given a value that is stale. */
static uint64_t stamp(uint64_t unloads) {
    return unloads % ONE_UNLOAD ? 1 : unloads;
}

static bool rescan(uint64_t age_ns, uint64_t pause);

/* Two libraries without a build id can have the same headers. Then only their files differ. */
static bool check_module(struct pf_address_space *space, uint32_t number) {
    struct pf_module *module = &pf_modules[number];
    uint64_t unloads = PF_LOAD(space->unloads);
    if (!PF_LOAD(module->checked))
        return false;
    if (!module->has_build_id && unloads % ONE_UNLOAD == 0 && rescan(0, 0))
        return PF_LOAD(module->checked);
    bool there = pf_image_fingerprint(&pf_own_address_space, module->header) == module->fingerprint;
    PF_STORE(module->checked, there ? stamp(unloads) : 0);
    return there;
}

static void add(const struct pf_code_mapping *mapping) {
    struct pf_image image;
    if (pf_module_count + 1 >= PF_MAX_MODULES ||
        !pf_image_read(&pf_own_address_space, mapping, &image))
        return;
    struct pf_module_record *record = pf_spool_claim(PF_SECTION_MODULES);
    if (!record)
        return;
    *record = image.record;
    record->found_ns = pf_now();
    PF_STORE(record->path, pf_spool_text(mapping->path, strlen(mapping->path)));
    pf_modules[pf_module_count + 1] = (struct pf_module){
        .bias = record->bias,
        .checked = stamp(scan.unloads),
        .code_start = record->bias + record->code_start,
        .code_end = record->bias + record->code_end,
        .frame_index = image.frame_index,
        .is_go = image.is_go,
        .has_build_id = image.record.build_id_length,
        .header = mapping->header,
        .inode = mapping->inode,
        .fingerprint = pf_image_fingerprint(&pf_own_address_space, mapping->header),
        .scan = scan.number,
        .record = (uint32_t)pf_spool_index(PF_SECTION_MODULES, record) + 1,
    };
    PF_STORE(pf_module_count, pf_module_count + 1);
}

static void note(const struct pf_code_mapping *mapping) {
    for (struct pf_module *module = &pf_modules[pf_module_count]; module > pf_modules; module--) {
        if (module->inode != mapping->inode || mapping->start >= module->code_end ||
            mapping->end <= module->code_start)
            continue;
        if (PF_LOAD(module->checked) != scan.unloads) {
            if (module->header != mapping->header ||
                module->fingerprint != pf_image_fingerprint(&pf_own_address_space, mapping->header))
                continue;
            PF_STORE(module->checked, stamp(scan.unloads));
        }
        module->scan = scan.number;
        return;
    }
    add(mapping);
}

/* A program may move its code into huge pages, which are in no file, at the same address. */
static bool has_only_moved(const struct pf_module *module) {
    for (const struct pf_module *other = module + 1; other <= &pf_modules[pf_module_count]; other++)
        if (other->code_start < module->code_end && module->code_start < other->code_end)
            return false;
    return pf_image_fingerprint(&pf_own_address_space, module->header) == module->fingerprint;
}

static bool rescan(uint64_t age_ns, uint64_t pause) {
    if (!PF_TRY_LOCK(scanning))
        return false;
    uint64_t began = pf_now();
    bool due = !scan.number || began - scan.ended_ns >= pf_max(age_ns, pause * scan.cost_ns);
    if (due) {
        scan.number++;
        scan.unloads = PF_LOAD(pf_own_address_space.unloads);
        if (pf_maps_visit(note))
            for (uint32_t number = 1; number <= pf_module_count; number++)
                if (pf_modules[number].scan != scan.number && PF_LOAD(pf_modules[number].checked))
                    PF_STORE(pf_modules[number].checked,
                             has_only_moved(&pf_modules[number]) ? stamp(scan.unloads) : 0);
        scan.ended_ns = pf_now();
        scan.cost_ns = pf_min(scan.ended_ns - began, 5 * PF_MILLISECOND);
    }
    PF_UNLOCK(scanning);
    return due;
}

static uint32_t search(uintptr_t address) {
    for (uint32_t number = PF_LOAD(pf_module_count); number > 0; number--)
        if (address >= pf_modules[number].code_start && address < pf_modules[number].code_end &&
            pf_module_is_loaded(&pf_own_address_space, number))
            return number;
    return 0;
}

uint32_t pf_module_at(uintptr_t address) {
    static bool in_vain; /* the last scan for an address did not find it */
    uint32_t number = search(address);
    if (number || !rescan(0, PF_LOAD(in_vain) ? FRUITLESS_PAUSE : 0))
        return number;
    number = search(address);
    PF_STORE(in_vain, !number);
    return number;
}

static uint32_t module_at(struct pf_address_space *space, uintptr_t address) {
    (void)space;
    return pf_module_at(address);
}

static bool read_memory(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    (void)space;
    return pf_copy(to, from, length);
}

static struct pf_cached_rule rules[1U << PF_RULE_CACHE_BITS];

struct pf_address_space pf_own_address_space PF_HOT_DATA = {
    .modules = pf_modules,
    .rules = rules,
    .unloads = ONE_UNLOAD,
    .read = read_memory,
    .module_at = module_at,
    .check_module = check_module,
};

void pf_modules_refresh(uint64_t age_ns) {
    rescan(age_ns, 0);
}

void pf_modules_refresh_rarely(uint64_t now) {
    /* Most programs load their libraries early. */
    uint64_t age_ns =
        pf_min((now - pf_spool_process()->started_ns) / 2 + PF_SECOND, 60 * PF_SECOND);
    if (now >= PF_LOAD(scan.ended_ns) + age_ns)
        rescan(age_ns, ROUTINE_PAUSE);
}

void pf_modules_after_fork(void) {
    scanning = false;
}

PF_EXPORT int dlclose(void *handle) {
    const struct pf_real_libc *next =
        pf_real_libc()->dlclose ? pf_real_libc() : pf_real_libc_refresh();
    PF_ADD(pf_own_address_space.unloads, 1);
    int result = next->dlclose ? next->dlclose(handle) : -1;
    PF_ADD(pf_own_address_space.unloads, ONE_UNLOAD - 1);
    return result;
}
