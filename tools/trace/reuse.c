#include "trace/reuse.h"

#include <stdlib.h>
#include <string.h>

/* Most reuse is near, and counting the latest words' marks is quicker than walking the tree. */
enum { OPEN_WORDS = 8, LEAST_WORDS = 256 };

static inline uint64_t marks_in(uint64_t word) {
    return (uint64_t)__builtin_popcountll(word);
}

static inline void add_to_tree(struct pf_reuse *reuse, size_t word, uint64_t change) {
    for (size_t words = reuse->words; word < words; word |= word + 1)
        reuse->tree[word] += change;
}

static inline uint64_t marks_before(const struct pf_reuse *reuse, size_t word) {
    uint64_t sum = 0;
    for (; word; word &= word - 1)
        sum += reuse->tree[word - 1];
    return sum;
}

/* The lines keep their order, and take the stamps from 1 on. */
static bool renumber(struct pf_reuse *reuse) {
    size_t words = LEAST_WORDS + reuse->stamps.size / 16;
    uint64_t *marks = calloc(2 * words, sizeof *marks), before = 0;
    if (!marks)
        return false;
    for (size_t word = 0; word < reuse->words; word++) {
        reuse->tree[word] = before;
        before += marks_in(reuse->marks[word]);
    }
    for (size_t i = 0; reuse->marks && i < reuse->stamps.size; i++) {
        uint64_t *stamp = &reuse->stamps.slots[i].value, word = *stamp / 64;
        if (*stamp) {
            *stamp = reuse->tree[word] + marks_in(reuse->marks[word] << (63 - *stamp % 64));
            marks[*stamp / 64] |= 1ULL << *stamp % 64;
        }
    }
    free(reuse->marks);
    reuse->marks = marks;
    reuse->tree = marks + words;
    reuse->words = words;
    reuse->closed = 0;
    reuse->next_stamp = before + 1;
    return true;
}

static bool hold_distances(struct pf_reuse *reuse, size_t distances) {
    if (distances <= reuse->distances)
        return true;
    struct pf_distance *grown = realloc(reuse->histogram, distances * sizeof *grown);
    if (!grown)
        return false;
    memset(grown + reuse->distances, 0, (distances - reuse->distances) * sizeof *grown);
    reuse->histogram = grown;
    reuse->distances = distances;
    return true;
}

static bool make_room(struct pf_reuse *reuse, size_t accesses) {
    if (!reuse->stamps.size && !pf_map_grow(&reuse->stamps))
        return false;
    if (reuse->next_stamp + accesses >= 64 * reuse->words && !renumber(reuse))
        return false;
    size_t most = reuse->stamps.count + accesses + 1;
    return most <= reuse->distances || hold_distances(reuse, most + most / 4);
}

static inline uint64_t unmark(struct pf_reuse *reuse, uint64_t stamp, uint64_t now) {
    size_t word = stamp / 64;
    reuse->marks[word] ^= 1ULL << stamp % 64;
    uint64_t distance = marks_in(reuse->marks[word] >> stamp % 64);
    if (word < reuse->closed) {
        distance += reuse->stamps.count - marks_before(reuse, word + 1);
        add_to_tree(reuse, word, -1ULL);
    } else {
        while (word < now / 64)
            distance += marks_in(reuse->marks[++word]);
    }
    return distance;
}

bool pf_reuse_feed(struct pf_reuse *reuse, const struct pf_record *records, size_t count,
                   struct pf_space space, unsigned line_bits) {
    if (!make_room(reuse, count))
        return false;
    uint64_t now = reuse->next_stamp, last_line = reuse->last_line;
    struct pf_distance at_once = {0};
    for (const struct pf_record *record = records; record < records + count; record++) {
        uint64_t weight = pf_weights[record->type];
        if (!(weight & PF_ACCESS))
            continue;
        uint64_t line = ((record->address & space.mask) >> line_bits) ^ space.salt;
        uint64_t is_data = ~weight & PF_FETCH;
        if (line == last_line) {
            at_once.accesses++;
            at_once.data_accesses += is_data;
            continue;
        }
        last_line = line;
        for (; reuse->closed + OPEN_WORDS <= now / 64; reuse->closed++)
            add_to_tree(reuse, reuse->closed, marks_in(reuse->marks[reuse->closed]));
        struct pf_slot *slot = pf_map_home(&reuse->stamps, line);
        if (slot->key != line)
            slot = pf_map_at(&reuse->stamps, line);
        if (!slot)
            return false;
        if (slot->value) {
            struct pf_distance *entry = &reuse->histogram[unmark(reuse, slot->value, now)];
            entry->accesses++;
            entry->data_accesses += is_data;
        }
        reuse->marks[now / 64] |= 1ULL << now % 64;
        slot->value = now++;
    }
    reuse->histogram->accesses += at_once.accesses;
    reuse->histogram->data_accesses += at_once.data_accesses;
    reuse->next_stamp = now;
    reuse->last_line = last_line;
    return true;
}

bool pf_reuse_forget(struct pf_reuse *reuse) {
    for (size_t turn = 0; turn < reuse->stamps.size; turn++) {
        const struct pf_slot *slot = pf_map_visit(&reuse->stamps, turn);
        if (slot->value && !pf_set_add(&reuse->lines, slot->key))
            return false;
    }
    pf_map_free(&reuse->stamps);
    free(reuse->marks);
    *reuse = (struct pf_reuse){
        .histogram = reuse->histogram, .distances = reuse->distances, .lines = reuse->lines};
    return true;
}

bool pf_reuse_merge(struct pf_reuse *into, const struct pf_reuse *from) {
    if (!hold_distances(into, from->distances))
        return false;
    for (size_t i = 0; i < from->distances; i++) {
        into->histogram[i].accesses += from->histogram[i].accesses;
        into->histogram[i].data_accesses += from->histogram[i].data_accesses;
    }
    return pf_set_merge(&into->lines, &from->lines);
}

void pf_reuse_free(struct pf_reuse *reuse) {
    pf_map_free(&reuse->stamps);
    pf_map_free(&reuse->lines);
    free(reuse->marks);
    free(reuse->histogram);
    *reuse = (struct pf_reuse){0};
}
