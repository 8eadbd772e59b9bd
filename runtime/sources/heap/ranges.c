/* Runs in a signal handler. */
#include "sources/heap/ranges.h"

#include "base/system.h"

#include <string.h>

/* Twice the mappings that the kernel allows by default. */
enum { MOST_RANGES = 128 * 1024 };

/* The place of the first that starts below `address`. */
static size_t first_below(const struct pf_ranges *ranges, uintptr_t address) {
    size_t low = 0;
    size_t high = ranges->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].start < address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool pf_ranges_add(struct pf_ranges *ranges, const struct pf_range *range) {
    if (!ranges->items)
        ranges->items = pf_allocate(MOST_RANGES * sizeof *range);
    if (!ranges->items || ranges->count == MOST_RANGES)
        return false;
    const size_t place = first_below(ranges, range->start);
    memmove(ranges->items + place + 1, ranges->items + place,
            (ranges->count++ - place) * sizeof *range);
    ranges->items[place] = *range;
    return true;
}

struct pf_range *pf_ranges_find(const struct pf_ranges *ranges, uintptr_t start, uintptr_t end) {
    const size_t place = first_below(ranges, end);
    return place < ranges->count && ranges->items[place].end > start ? &ranges->items[place] : NULL;
}

void pf_ranges_remove(struct pf_ranges *ranges, struct pf_range *range) {
    memmove(range, range + 1, (size_t)(ranges->items + --ranges->count - range) * sizeof *range);
}
