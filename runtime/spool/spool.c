/* Runs in a signal handler. */
#include "spool/spool.h"

#include "base/libc.h"
#include "base/memory.h"
#include "base/system.h"
#include "spool/file.h"
#include "spool/step.h"

#include <linux/futex.h>
#include <string.h>

enum {
    KINDS = PF_MAX_SECTIONS,
    BLOCK = PF_SPOOL_BLOCK,
    BACKED_AHEAD = 64 * 1024,
    SHRINK_MARGIN = 32 * 1024,
    LEAST_BYTES = 128 * 1024,
    /* A stream's records leave memory this far behind the newest, and stay in the file. */
    RESIDENT_WINDOW = 256 * 1024,
};

/* The program can scribble on the file, so no address is ever taken from its directory. */
struct extent {
    uint64_t offset, length, used;
    uint64_t backed; /* bytes that are known to have storage */
    uint32_t record_size;
    bool is_stream;
};

static struct spool {
    char *base;
    uint64_t size;
    uint64_t last_backed; /* the offset of the last block that has storage */
    bool is_file;
    bool is_frozen; /* it has no file and will get none, so it must not grow */
    bool has_holes; /* the ends of its sections are unmapped, and may be the program's by now */
    struct pf_section *sections;
    struct extent extents[KINDS];
} spool PF_HOT_DATA;

static struct pf_spool_plan plan;

/* What this image's file has taken of the step's room. */
static int64_t spent;

static bool spend(int64_t bytes) {
    if (!pf_step_spend(bytes))
        return false;
    PF_ADD(spent, bytes);
    return true;
}

/*
 * A store to a sparse file on a full disk raises SIGBUS. So the kernel makes the first one, as an
 * atomic OR with 0 that changes nothing, and reports the failure as EFAULT.
 */
static bool back(char *block) {
    uint32_t nobody = 0;
    return pf_syscall(futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, block,
                      FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static bool back_up_to(struct extent *extent, uint64_t end) {
    uint64_t backed = PF_LOAD(extent->backed);
    if (backed >= end)
        return true;
    /* The first of these faults finds the file system's code cold, and costs ten times the rest. */
    uint64_t ahead = pf_min(extent->length, end + pf_min(2 * backed, BACKED_AHEAD));
    for (; backed < ahead && !spool.is_frozen; backed += BLOCK) {
        if (spool.is_file && !spend(BLOCK))
            break;
        if (!back(spool.base + extent->offset + backed))
            break;
        spool.last_backed = pf_max(spool.last_backed, extent->offset + backed);
    }
    PF_STORE(extent->backed, backed);
    return backed >= end;
}

PF_HOT static void *try_claim(enum pf_section_kind kind, uint64_t bytes) {
    struct extent *section = &spool.extents[kind - 1];
    uint64_t used = PF_LOAD(section->used);
    do {
        if (used + bytes > section->length || !back_up_to(section, used + bytes))
            return NULL;
    } while (!PF_SWAP_IF(section->used, used, used + bytes));
    PF_ADD(spool.sections[kind - 1].used, bytes);

    uint64_t window = (section->offset + used) / RESIDENT_WINDOW;
    if (section->is_stream && used >= 2UL * RESIDENT_WINDOW &&
        window != (section->offset + used + bytes) / RESIDENT_WINDOW)
        pf_syscall(madvise, spool.base + (window - 1) * RESIDENT_WINDOW, RESIDENT_WINDOW,
                   MADV_DONTNEED);
    return spool.base + section->offset + used;
}

PF_HOT static void *claim(enum pf_section_kind kind, uint64_t bytes) {
    void *room = try_claim(kind, bytes);
    if (!room)
        PF_ADD(spool.sections[kind - 1].lost, 1);
    return room;
}

void *pf_spool_try_claim(enum pf_section_kind kind, uint64_t count) {
    return try_claim(kind, count * spool.extents[kind - 1].record_size);
}

PF_HOT void *pf_spool_claim(enum pf_section_kind kind) {
    return claim(kind, spool.extents[kind - 1].record_size);
}

uint32_t pf_spool_text(const char *text, size_t length) {
    uint32_t *entry = claim(PF_SECTION_STRINGS, sizeof *entry + (length + 3) / 4 * 4);
    if (!entry)
        return 0;
    *entry = (uint32_t)length;
    memcpy(entry + 1, text, length);
    return (uint32_t)pf_spool_index(PF_SECTION_STRINGS, entry);
}

const char *pf_spool_string(uint32_t text, uint32_t *length) {
    const uint32_t *entry = pf_spool_record(PF_SECTION_STRINGS, text);
    *length = *entry;
    return (const char *)(entry + 1);
}

PF_HOT const struct pf_section *pf_spool_section(enum pf_section_kind kind) {
    return &spool.sections[kind - 1];
}

uint64_t pf_spool_count(enum pf_section_kind kind) {
    return PF_LOAD(spool.extents[kind - 1].used) / spool.extents[kind - 1].record_size;
}

uint64_t pf_spool_capacity(enum pf_section_kind kind) {
    return spool.extents[kind - 1].length / spool.extents[kind - 1].record_size;
}

/* The pages of a section, or of the whole spool if that is one mapping. Empty past the last. */
static struct pf_span mapped_piece(const struct spool *of, unsigned number) {
    const uintptr_t base = (uintptr_t)of->base;
    if (!of->has_holes)
        return (struct pf_span){base, base + (number == 0 ? of->size : 0)};
    const struct extent *section = &of->extents[number];
    const uint64_t page = pf_page_bytes();
    const uint64_t end = section->length ? section->offset + section->length + page - 1 : 0;
    return (struct pf_span){base + (pf_min(section->offset, end) & -page), base + (end & -page)};
}

bool pf_spool_holds(uintptr_t address) {
    for (unsigned number = 0; address - (uintptr_t)spool.base < spool.size && number < KINDS;
         number++) {
        const struct pf_span piece = mapped_piece(&spool, number);
        if (address >= piece.start && address < piece.end)
            return true;
    }
    return false;
}

void pf_spool_flag(enum pf_process_flag flag) {
    __atomic_fetch_or(&pf_spool_process()->flags, flag, __ATOMIC_RELEASE);
}

PF_HOT void *pf_spool_record(enum pf_section_kind kind, uint64_t index) {
    const struct extent *section = &spool.extents[kind - 1];
    return spool.base + section->offset + index * section->record_size;
}

uint64_t pf_spool_index(enum pf_section_kind kind, const void *record) {
    const struct extent *section = &spool.extents[kind - 1];
    return ((uint64_t)((const char *)record - spool.base) - section->offset) / section->record_size;
}

PF_HOT struct pf_process *pf_spool_process(void) {
    return (struct pf_process *)(spool.base + PF_FACTS_OFFSET);
}

static void lay_out(void) {
    struct pf_spool_header *header = (struct pf_spool_header *)spool.base;
    spool.sections = (struct pf_section *)(header + 1);
    pf_spool_lay_out(&plan, spool.size, spool.sections);
    unsigned listed = 0;
    for (unsigned number = 0; number < KINDS; number++) {
        const struct pf_section *section = &spool.sections[number];
        listed = section->record_size ? number + 1 : listed;
        spool.extents[number] = (struct extent){
            .offset = section->offset,
            .length = section->length,
            .backed = section->offset < BLOCK ? section->length : 0,
            .record_size = section->record_size ?: 1, /* so that a claim in an absent one fails */
            .is_stream = plan.needs[number + 1].is_stream,
        };
    }
    *header = (struct pf_spool_header){0, PF_SPOOL_VERSION, listed, sizeof(struct pf_section)};
    PF_STORE(header->magic, PF_SPOOL_MAGIC);
}

static void advise(char *base, uint64_t size) {
    pf_syscall(madvise, base, size,
               MADV_RANDOM); /* or each fault would read ahead through the holes */
    pf_syscall(madvise, base, size, MADV_DONTDUMP);
}

/* Shared, since private memory counts against `ulimit -d`. */
static char *map_memory(uint64_t size) {
    return pf_map(NULL, size, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

/* Puts fresh memory in place of all that is mapped from `offset` on. With no `flags`, nothing. */
static bool replace(const struct spool *of, uint64_t offset, long flags) {
    const struct pf_span rest = {(uintptr_t)of->base + offset, (uintptr_t)of->base + of->size};
    bool is_done = true;
    for (unsigned number = 0; number < KINDS; number++) {
        const struct pf_span piece = pf_span_overlap(mapped_piece(of, number), rest);
        const size_t bytes = piece.end - piece.start;
        if (bytes && flags)
            is_done &= pf_map((void *)piece.start, bytes,
                              flags | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE, -1) != MAP_FAILED;
        else if (bytes)
            pf_release((void *)piece.start, bytes);
    }
    return is_done;
}

static char *map_file(uint64_t size) {
    spent = 0;
    /* Its first block, and one in which the file system lists a sparse file's pieces. */
    int fd = spend(2L * BLOCK) ? pf_spool_file_create(size) : -1;
    if (fd < 0)
        return MAP_FAILED;
    char *base = pf_map(NULL, size, MAP_SHARED, fd);
    pf_close(fd);
    return base; /* if it failed, the collector counts the file that stays as a loss */
}

static bool create(uint64_t size) {
    char *base = plan.may_be_brief ? map_memory(size) : map_file(size);
    if (base == MAP_FAILED)
        return false;
    advise(base, size);
    if (!back(base)) {
        pf_release(base, size);
        return false;
    }
    spool = (struct spool){.base = base, .size = size, .is_file = !plan.may_be_brief};
    lay_out();
    return true;
}

static bool copy_out(char *file, uint64_t offset, uint64_t bytes) {
    for (uint64_t at = offset; at < offset + bytes; at += BLOCK) {
        const bool is_paid_for = at == 0 || spend(BLOCK); /* map_file pays for the first block */
        if (!is_paid_for || !back(file + at))
            return false;
        memcpy(file + at, spool.base + at, BLOCK);
    }
    return true;
}

void pf_spool_keep(void) {
    if (spool.is_file || spool.is_frozen)
        return;
    char *file = map_file(spool.size);
    bool whole = file != MAP_FAILED;
    if (whole)
        advise(file, spool.size);
    for (const struct extent *extent = spool.extents; extent < spool.extents + KINDS; extent++)
        whole = whole && (extent->offset < BLOCK || copy_out(file, extent->offset, extent->backed));
    /* Records keep their addresses, which the interrupted thread may hold. */
    spool.is_file = whole && copy_out(file, 0, BLOCK) &&
                    pf_syscall(mremap, file, spool.size, spool.size, MREMAP_MAYMOVE | MREMAP_FIXED,
                               spool.base) != -1;
    spool.is_frozen = !spool.is_file;
    if (spool.is_frozen && file != MAP_FAILED)
        pf_release(file, spool.size);
}

void pf_spool_move(const char *folder) {
    if (!spool.is_file || spool.has_holes)
        return;
    pf_spool_file_place(folder);
    spool.is_file = false;
    pf_spool_keep();
}

bool pf_spool_discard(void) {
    if (!spool.is_file)
        return true;
    if (!pf_spool_file_withdraw())
        return false;
    pf_step_spend(-spent);
    return true;
}

PF_HOT void pf_spool_check(void) {
    if (PF_UNLIKELY(spool.is_file && pf_would_fault((uintptr_t)spool.base + spool.last_backed)) &&
        replace(&spool, 0, MAP_SHARED)) {
        spool.is_file = false;
        spool.is_frozen = true;
    }
}

/* Growing a file past `ulimit -f` raises SIGXFSZ, and address space is the program's. */
static uint64_t within_limits(uint64_t bytes) {
    bytes = pf_min(bytes, pf_limit(RLIMIT_FSIZE).rlim_cur);
    bytes = pf_min(bytes, pf_limit(RLIMIT_AS).rlim_cur / 64);
    return bytes / BLOCK * BLOCK;
}

void pf_spool_fit(void) {
    const uint64_t allowed = pf_limit(RLIMIT_AS).rlim_cur / 64;
    const uint64_t page = pf_page_bytes();
    if (allowed >= spool.size)
        return;
    uint64_t total = 0;
    for (unsigned number = 0; number < KINDS; number++)
        total += spool.extents[number].length;
    for (unsigned number = 0; allowed < total && number < KINDS; number++) {
        struct extent *section = &spool.extents[number];
        const uint64_t before = section->length;
        const uint64_t share = before / BLOCK * allowed / total * BLOCK;
        /* Another thread may be claiming a record, which the margin is for. */
        const uint64_t length = pf_max(share, PF_LOAD(section->backed) + SHRINK_MARGIN);
        const uint64_t from = (section->offset + length + page - 1) & -page;
        const uint64_t to = (section->offset + before) & -page;
        if (from >= to)
            continue;
        PF_STORE(section->length, length);
        spool.sections[number].length = length;
        spool.has_holes = true;
        pf_release(spool.base + from, to - from);
    }
}

void pf_spool_detach(void) {
    static struct pf_section sections[KINDS];
    memcpy(sections, spool.sections, sizeof sections);
    spool.sections = sections;
    spool.is_file = false;
    spool.is_frozen = true;
    replace(&spool, pf_page_bytes(), MAP_SHARED);
}

void pf_spool_abandon(void) {
    spool.is_file = false;
    spool.is_frozen = true;
    replace(&spool, 0, MAP_SHARED);
}

bool pf_spool_open(const char *folder, uint64_t bytes, const struct pf_spool_plan *wanted) {
    plan = *wanted;
    pf_spool_file_place(folder);
    bytes = within_limits(bytes);
    /* The empty string takes offset 0, which means "none". */
    return bytes >= LEAST_BYTES && create(bytes) && pf_spool_claim(PF_SECTION_PROCESS) &&
           claim(PF_SECTION_STRINGS, sizeof(uint32_t));
}

static bool copy_from(const struct spool *parent) {
    /* The parent still writes. In this order, every string that the copy names is in it. */
    for (unsigned kind = PF_SECTION_MODULES; kind >= PF_SECTION_PROCESS; kind--) {
        const struct extent *section = &parent->extents[kind - 1];
        uint64_t used = PF_LOAD(section->used);
        void *copy = claim(kind, used);
        if (!copy)
            return false;
        memcpy(copy, parent->base + section->offset, used);
    }
    return true;
}

bool pf_spool_reopen(void) {
    pf_spool_check();
    const struct spool parent = spool;
    const bool has_calls = pf_spool_count(PF_SECTION_ACTIVITY) > 0;
    uint64_t bytes = within_limits(parent.size);
    bool whole = !parent.is_frozen && bytes >= LEAST_BYTES && create(bytes) && copy_from(&parent);
    /* A timed call that the fork was made in still holds records, and will write to them. */
    if (has_calls)
        whole &= replace(&parent, 0, MAP_PRIVATE);
    else if (spool.base != parent.base)
        replace(&parent, 0, 0);
    return whole;
}
