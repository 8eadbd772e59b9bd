/* Runs in a signal handler. */
#include "sources/probes/stubs.h"

#include "process/modules.h"

/* The largest page of any machine, and how far apart the places to try are. */
enum { PAGE = 64 * 1024, STRIDE = 256 * 1024 };

static unsigned count;
static struct pf_stubs all[PF_MAX_PROBED];

static size_t whole_pages(size_t bytes) {
    return (bytes + PAGE - 1) / PAGE * PAGE;
}

static size_t size_of(const struct pf_probed_binary *binary) {
    return whole_pages(binary->flags_length) + whole_pages(binary->stubs_length);
}

/* The kernel takes a place as a hint, and leaves whatever is there alone. */
static char *map_between(uintptr_t hint, size_t size, uintptr_t lowest, uintptr_t highest) {
    char *memory = pf_map((void *)hint, size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (memory == MAP_FAILED)
        return NULL;
    if ((uintptr_t)memory >= lowest && (uintptr_t)memory <= highest)
        return memory;
    pf_release(memory, size);
    return NULL;
}

char *pf_stubs_map(const struct pf_probed_binary *binary, uintptr_t bias) {
    if (count == PF_MAX_PROBED)
        return NULL;
    const size_t size = size_of(binary);
    const uintptr_t low = (bias + binary->low) / PAGE * PAGE;
    const uintptr_t high = whole_pages(bias + binary->high);
    const uintptr_t lowest = high > binary->reach + PAGE ? high - binary->reach : PAGE;
    const uintptr_t highest = low + binary->reach - size;
    char *memory = NULL;
    for (uintptr_t gap = size; !memory && low >= lowest + gap; gap += STRIDE)
        memory = map_between(low - gap, size, lowest, highest);
    /* Above a program is its heap, so as far as can be. */
    for (uintptr_t hint = highest; !memory && hint >= high; hint -= STRIDE)
        memory = map_between(hint, size, lowest, highest);
    return memory ? memory + whole_pages(binary->flags_length) : NULL;
}

void pf_stubs_unmap(const struct pf_probed_binary *binary, char *start) {
    pf_release(start - whole_pages(binary->flags_length), size_of(binary));
}

static bool find_origin(uintptr_t pc, struct pf_stub_origin *origin) {
    for (const struct pf_stubs *stubs = all; stubs < all + count; stubs++) {
        const uintptr_t offset = pc - stubs->start;
        if (offset >= stubs->binary->stubs_length || !stubs->binary->origin_count)
            continue;
        const struct pf_origin *found = stubs->origins;
        for (uint32_t left = stubs->binary->origin_count; left > 1; left -= left / 2)
            found += found[left / 2].offset <= offset ? left / 2 : 0;
        *origin = (struct pf_stub_origin){stubs->bias + found->address, found->pushed, found->link};
        return true;
    }
    return false;
}

void pf_stubs_add(struct pf_stubs stubs) {
    all[count] = stubs;
    PF_STORE(count, count + 1);
    pf_own_address_space.find_stub_origin = find_origin;
}

void pf_stubs_disarm(uint32_t probe) {
    for (const struct pf_stubs *stubs = all; stubs < all + count; stubs++) {
        const uint32_t place = probe - stubs->binary->first_probe;
        if (place < stubs->binary->flags_length)
            PF_STORE(*(char *)(stubs->start - 1 - place), 0);
    }
}
