/* The innermost loops, which every record passes through. They use AVX-512 where it is there. */
#pragma once

#include "trace/map.h"
#include "trace/record.h"

/* A scan writes a little beyond the instructions that it finds. */
enum { PF_PCS_ROOM = PF_MOST_RECORDS + 8 };

/*
 * Sums the weights and lists the instructions, up to the first record that is not plain. Returns
 * how many were, of PF_MOST_RECORDS at most. No branch depends on whether a record is an
 * instruction or an access.
 */
size_t pf_scan(const struct pf_record *records, size_t count, uint64_t *pcs, uint64_t *sum);
/* Adds instructions to a set. False without memory. */
bool pf_note_instructions(struct pf_map *set, const uint64_t *pcs, size_t count);
