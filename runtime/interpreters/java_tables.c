/* Reads HotSpot's tables of offsets and sizes. Runs in a signal handler. */
#include "interpreters/java.h"

#include <string.h>

enum { MOST_ENTRIES = 4096, OLDEST = 11, NEWEST = 22, UNSET = 0xff };

static const struct {
    size_t place;
    char type[24], member[24], older_type[24];
} wanted[] = {
#define WANT_MEMBER(name, ...) {offsetof(struct pf_java_layout, name), __VA_ARGS__},
#define WANT_SIZE(name, type) {offsetof(struct pf_java_layout, name), type, "", ""},
    PF_JAVA_MEMBERS(WANT_MEMBER) PF_JAVA_SIZES(WANT_SIZE)};

enum { WANTED = sizeof wanted / sizeof *wanted };

void pf_java_find(struct pf_java *java, const struct pf_exports *exports,
                  struct pf_interpreter *facts) {
    *java = (struct pf_java){.exports = *exports};
    facts->is_supported = true; /* until its tables say otherwise */
}

static uintptr_t variable(const struct pf_exports *exports, const char *name) {
    return pf_peek_word(exports->peek, pf_export(exports, name).start);
}

static uintptr_t *place_of(struct pf_java *java, size_t number) {
    return (uintptr_t *)((char *)&java->at + wanted[number].place);
}

/* An entry of the table of types has no `member`. */
static void take(struct pf_java *java, uintptr_t type, uintptr_t member, uintptr_t value) {
    struct pf_peek *peek = java->exports.peek;
    char name[sizeof wanted->type] = "";
    for (size_t i = 0; i < sizeof name - 1 && (!i || name[i - 1]); i++)
        name[i] = (char)pf_peek_number(peek, type + i, 1);
    for (size_t i = 0; i < WANTED && *name; i++)
        if ((strcmp(name, wanted[i].type) == 0 || strcmp(name, wanted[i].older_type) == 0) &&
            (member ? *wanted[i].member && pf_peek_equals(peek, member, wanted[i].member)
                    : !*wanted[i].member))
            *place_of(java, i) = value;
}

static void read_members(struct pf_java *java) {
    const struct pf_exports *exports = &java->exports;
    struct pf_peek *peek = exports->peek;
    const size_t stride = variable(exports, "gHotSpotVMStructEntryArrayStride");
    const size_t type_at = variable(exports, "gHotSpotVMStructEntryTypeNameOffset");
    const size_t member_at = variable(exports, "gHotSpotVMStructEntryFieldNameOffset");
    const size_t offset_at = variable(exports, "gHotSpotVMStructEntryOffsetOffset");
    const size_t address_at = variable(exports, "gHotSpotVMStructEntryAddressOffset");
    uintptr_t entry = variable(exports, "gHotSpotVMStructs");
    for (unsigned i = 0; i < MOST_ENTRIES && pf_peek_word(peek, entry + type_at);
         i++, entry += stride)
        take(java, pf_peek_word(peek, entry + type_at), pf_peek_word(peek, entry + member_at),
             pf_peek_word(peek, entry + address_at) ?: pf_peek_word(peek, entry + offset_at));
}

static void read_sizes(struct pf_java *java) {
    const struct pf_exports *exports = &java->exports;
    struct pf_peek *peek = exports->peek;
    const size_t stride = variable(exports, "gHotSpotVMTypeEntryArrayStride");
    const size_t type_at = variable(exports, "gHotSpotVMTypeEntryTypeNameOffset");
    const size_t size_at = variable(exports, "gHotSpotVMTypeEntrySizeOffset");
    uintptr_t entry = variable(exports, "gHotSpotVMTypes");
    for (unsigned i = 0; i < MOST_ENTRIES && pf_peek_word(peek, entry + type_at);
         i++, entry += stride)
        take(java, pf_peek_word(peek, entry + type_at), 0, pf_peek_word(peek, entry + size_at));
}

static bool read_heaps(struct pf_java *java) {
    const struct pf_java_layout *at = &java->at;
    struct pf_peek *peek = java->exports.peek;
    const uintptr_t list = pf_peek_word(peek, at->heaps);
    const uint32_t count = (uint32_t)pf_peek_int(peek, list + at->array_length);
    java->code = (struct pf_span){UINTPTR_MAX, 0};
    for (unsigned i = 0; i < pf_min(count, PF_JAVA_HEAPS); i++) {
        const uintptr_t heap =
            pf_peek_word(peek, pf_peek_word(peek, list + at->array_data) + i * sizeof heap);
        const struct pf_span span = {pf_peek_word(peek, heap + at->heap_memory + at->space_low),
                                     pf_peek_word(peek, heap + at->heap_memory + at->space_high)};
        java->heaps[i] = (struct pf_code_heap){
            span, pf_peek_word(peek, heap + at->heap_segment_map + at->space_low),
            (unsigned)pf_peek_int(peek, heap + at->heap_segment_bits) % 32};
        java->code = (struct pf_span){pf_min(java->code.start, span.start),
                                      pf_max(java->code.end, span.end)};
    }
    return java->code.start < java->code.end && at->site_bytes && !peek->has_failed;
}

void pf_java_prepare(struct pf_java *java, struct pf_peek *peek, struct pf_interpreter *facts) {
    if (PF_LOAD(java->was_tried) || !PF_TRY_LOCK(java->was_tried))
        return;
    java->exports.peek = peek;
    peek->has_failed = false;
    memset(&java->at, UNSET, sizeof java->at);
    read_members(java);
    read_sizes(java);
    bool is_whole = true;
    for (size_t i = 0; i < WANTED; i++)
        is_whole &= *place_of(java, i) != UINTPTR_MAX;
    java->version = facts->version = (uint16_t)pf_peek_int(peek, java->at.major_version);
    facts->is_supported =
        is_whole && java->version >= OLDEST && java->version <= NEWEST && read_heaps(java);
    PF_STORE(java->is_ready, facts->is_supported);
}
