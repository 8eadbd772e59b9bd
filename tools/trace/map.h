/* A hash table of 64-bit keys and values. A value is never 0. All zeros is an empty table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PF_GOLDEN 0x9e3779b97f4a7c15ULL

struct pf_slot {
    uint64_t key, value;
};

struct pf_map {
    struct pf_slot *slots;
    size_t size, count;
    unsigned shift;
};

/* Where a key most likely is. The table must have slots. */
static inline struct pf_slot *pf_map_home(const struct pf_map *map, uint64_t key) {
    return &map->slots[key * PF_GOLDEN >> map->shift];
}

/* Visits every slot as `turn` goes from 0 to the size. In hash order they would clog a copy. */
static inline struct pf_slot *pf_map_visit(const struct pf_map *map, size_t turn) {
    return &map->slots[turn * (PF_GOLDEN >> map->shift | 1) & (map->size - 1)];
}

bool pf_map_grow(struct pf_map *map);
/* A new key's value is 0, and the caller must set it. NULL without memory. */
struct pf_slot *pf_map_at(struct pf_map *map, uint64_t key);
void pf_map_free(struct pf_map *map);

/* As a set of numbers: a value has a bit for each of 64 neighbours. False without memory. */
bool pf_set_add(struct pf_map *set, uint64_t number);
bool pf_set_add_all(struct pf_map *set, const uint64_t *numbers, size_t count);
/* Each of `bits` is for the 64 numbers from its key times 64. */
bool pf_set_add_words(struct pf_map *set, const uint64_t *keys, const uint64_t *bits, size_t count);
bool pf_set_merge(struct pf_map *into, const struct pf_map *from);
uint64_t pf_set_count(const struct pf_map *set);
