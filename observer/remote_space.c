#include "remote_space.h"

#include "spool/format.h"
#include "unwind/window.h"

#include <string.h>

enum { DEEPEST_STACK = 1 << 30 };

/* A number is given to a load of a binary when a stack first passes through it. */
static struct pf_module modules[PF_MAX_MODULES];
static uint32_t module_count;
static struct pf_cached_rule rules[1U << PF_RULE_CACHE_BITS];
static struct binary *by_record[PF_MAX_MODULES + 1];
static struct remote_space remote;

/*
 * The unwinder reads whole blocks, so one can start below the copy. An epilogue's rule may point
 * there, at a register that it has just restored: the frame pointer is the one that matters.
 */
static void read_copy(unsigned char *to, uintptr_t from, size_t length) {
    const size_t below = from < remote.sp ? pf_min(length, remote.sp - from) : 0;
    for (size_t at = 0; at < below; at++)
        to[at] = (unsigned char)(remote.fp >> (from + at) % sizeof remote.fp * 8);
    const size_t start = from + below - remote.sp;
    const size_t part = pf_min(length - below, remote.length - pf_min(remote.length, start));
    if (part)
        memcpy(to + below, remote.copy + start, part);
}

static bool read_memory(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    (void)space;
    const struct process *process = remote.thread->process;
    const uintptr_t end = remote.sp + remote.length;
    if (from + length > remote.sp && from + length <= end && from + length > from) {
        read_copy(to, from, length);
        return true;
    }
    const struct mapping *mapping = maps_find(process, from);
    if (mapping)
        return binary_read(process, mapping, to, from, length);
    remote.went_beyond |= from + length - remote.sp < DEEPEST_STACK;
    if (!remote.may_read_live || !read_live(remote.thread, to, from, length))
        return false;
    if (from < end && from + length > remote.sp)
        read_copy(to, from, length);
    return true;
}

static bool is_load_of(const struct pf_module *module, const struct mapping *mapping) {
    return mapping && module->header == mapping->header &&
           module->record == mapping->binary->record;
}

static bool check_module(struct pf_address_space *space, uint32_t number) {
    struct pf_module *module = &modules[number];
    if (!is_load_of(module, maps_find(remote.thread->process, module->code_start)))
        return false;
    module->checked = space->unloads;
    return true;
}

static uint32_t number_of(struct mapping *mapping) {
    struct binary *binary = mapping->binary;
    if (mapping->module && is_load_of(&modules[mapping->module], mapping))
        return mapping->module;
    if (module_count + 1 == PF_MAX_MODULES)
        return 0;
    const uintptr_t bias = mapping->header - binary->header;
    modules[++module_count] = (struct pf_module){
        .bias = bias,
        .code_start = bias + binary->code_start,
        .code_end = bias + binary->code_end,
        .frame_index = binary->frame_header ? bias + binary->frame_header : 0,
        .header = mapping->header,
        .record = binary->record,
    };
    by_record[pf_min(binary->record, PF_MAX_MODULES)] = binary;
    return mapping->module = module_count;
}

static uint32_t module_at(struct pf_address_space *space, uintptr_t address) {
    struct process *process = remote.thread->process;
    struct mapping *mapping = maps_find(process, address);
    if (!mapping && maps_look_for(process, address)) {
        space->unloads = process->maps->id;
        mapping = maps_find(process, address);
    }
    const uint32_t number = mapping ? number_of(mapping) : 0;
    const struct pf_module *module = &modules[number];
    return address >= module->code_start && address < module->code_end ? number : 0;
}

static uintptr_t find_unindexed_entry(struct pf_address_space *space, uintptr_t pc) {
    (void)space;
    const struct mapping *mapping = maps_find(remote.thread->process, pc);
    return mapping ? frame_index_find(remote.thread->process, mapping, pc) : 0;
}

static uintptr_t loader_of(const struct maps *maps) {
    for (size_t i = maps->count; i-- > 0;)
        if (strstr(maps->mappings[i].binary->path, "/ld-"))
            return maps->mappings[i].header;
    return 0;
}

struct remote_space *remote_space_of(struct thread *thread, const void *copy, size_t length,
                                     uintptr_t sp) {
    struct maps *maps = thread->process->maps;
    /* The rules name modules by number, so they go when the numbers are used again. */
    if (module_count + PF_MAX_DEPTH >= PF_MAX_MODULES) {
        memset(modules, 0, sizeof modules);
        memset(rules, 0, sizeof rules);
        module_count = 0;
    }
    maps->loader = maps->loader ?: loader_of(maps) ?: UINTPTR_MAX;
    remote = (struct remote_space){
        .space = {.modules = modules,
                  .rules = rules,
                  .unloads = maps->id,
                  .find_unindexed_entry = find_unindexed_entry,
                  .read = read_memory,
                  .module_at = module_at,
                  .check_module = check_module,
                  .loader = maps->loader,
                  .follows_frame_pointers = observer.spec.frame_pointers},
        .thread = thread,
        .copy = copy,
        .length = length,
        .sp = sp,
    };
    return &remote;
}

void remote_space_keep(uint64_t frame) {
    struct binary *binary = by_record[pf_min(frame >> PF_ADDRESS_BITS, PF_MAX_MODULES)];
    if (binary)
        copies_want(binary);
}
