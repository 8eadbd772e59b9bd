#include "trace/map.h"

#include <stdlib.h>

enum { FIRST_BITS = 8 };

static struct pf_slot *find(const struct pf_map *map, uint64_t key) {
    size_t at = (size_t)(pf_map_home(map, key) - map->slots);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->size - 1);
    return &map->slots[at];
}

bool pf_map_grow(struct pf_map *map) {
    unsigned shift = map->size ? map->shift - 1 : 64 - FIRST_BITS;
    struct pf_map grown = {.size = 1ULL << (64 - shift), .count = map->count, .shift = shift};
    grown.slots = calloc(grown.size, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->size; i++)
        if (map->slots[i].value)
            *find(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

struct pf_slot *pf_map_at(struct pf_map *map, uint64_t key) {
    if (2 * map->count >= map->size && !pf_map_grow(map))
        return NULL;
    struct pf_slot *home = pf_map_home(map, key), *slot = find(map, key);
    struct pf_slot found = {key, slot->value};
    map->count += !found.value;
    /* The key last used goes home, where inner loops look. The other only moves further on. */
    *slot = *home;
    *home = found;
    return home;
}

void pf_map_free(struct pf_map *map) {
    free(map->slots);
    *map = (struct pf_map){0};
}

static bool add_bits(struct pf_map *set, uint64_t key, uint64_t bits) {
    struct pf_slot *slot = pf_map_at(set, key);
    if (slot)
        slot->value |= bits;
    return slot;
}

bool pf_set_add(struct pf_map *set, uint64_t number) {
    return add_bits(set, number / 64, 1ULL << number % 64);
}

/* Returns how many come before the first that is not at home. */
static size_t count_known(struct pf_map set, const uint64_t *numbers, size_t count) {
    size_t i = 0;
#pragma GCC unroll 4
    for (; i < count; i++) {
        const struct pf_slot *slot = pf_map_home(&set, numbers[i] / 64);
        if (slot->key != numbers[i] / 64 || !(slot->value >> numbers[i] % 64 & 1))
            break;
    }
    return i;
}

bool pf_set_add_all(struct pf_map *set, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        i += set->size ? count_known(*set, numbers + i, count - i) : 0;
        if (i < count && !pf_set_add(set, numbers[i]))
            return false;
    }
    return true;
}

bool pf_set_add_words(struct pf_map *set, const uint64_t *keys, const uint64_t *bits,
                      size_t count) {
    if (!set->size && !pf_map_grow(set))
        return false;
    struct pf_map table = *set;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const struct pf_slot *slot = pf_map_home(&table, keys[i]);
        if (__builtin_expect(((slot->key ^ keys[i]) | (bits[i] & ~slot->value)) != 0, 0)) {
            if (!add_bits(set, keys[i], bits[i]))
                return false;
            table = *set;
        }
    }
    return true;
}

bool pf_set_merge(struct pf_map *into, const struct pf_map *from) {
    for (size_t turn = 0; turn < from->size; turn++) {
        const struct pf_slot *slot = pf_map_visit(from, turn);
        if (slot->value && !add_bits(into, slot->key, slot->value))
            return false;
    }
    return true;
}

uint64_t pf_set_count(const struct pf_map *set) {
    uint64_t count = 0;
    for (size_t i = 0; i < set->size; i++)
        count += (uint64_t)__builtin_popcountll(set->slots[i].value);
    return count;
}
