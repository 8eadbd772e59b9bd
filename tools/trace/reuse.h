/* Exact reuse distances: how many other lines were touched since a line was last touched. */
#pragma once

#include "trace/map.h"
#include "trace/record.h"

struct pf_distance {
    uint64_t accesses, data_accesses;
};

/*
 * Each access takes the next stamp, and a bitmap marks those that are some line's latest. A
 * distance is the number of marks after the line's. Stamps are renumbered when they run out, so
 * memory follows the number of lines and not of accesses. All zeros is an empty one.
 */
struct pf_reuse {
    struct pf_map stamps;
    uint64_t *marks;
    /* A Fenwick tree of the marks in each of the first `closed` words. */
    uint64_t *tree;
    size_t words, closed;
    uint64_t next_stamp, last_line;

    struct pf_distance *histogram;
    size_t distances;
    /* The set of lines that were touched before the last pf_reuse_forget. */
    struct pf_map lines;
};

/* These return false without memory. */
bool pf_reuse_feed(struct pf_reuse *reuse, const struct pf_record *records, size_t count,
                   struct pf_space space, unsigned line_bits);
/* Every line's next access is a first one again. */
bool pf_reuse_forget(struct pf_reuse *reuse);
bool pf_reuse_merge(struct pf_reuse *into, const struct pf_reuse *from);
void pf_reuse_free(struct pf_reuse *reuse);
