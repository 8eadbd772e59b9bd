/* One thread's rows in the spool, by call, peer and tag. No other thread writes to them. */
#pragma once

#include "base/system.h"
#include "sources/mpi/records.h"
#include "spool/spool.h"

enum { PF_TALLY_BITS = 12, PF_TALLY_SIZES = 256, PF_SIZE_CLASSES = 40 };

struct pf_tally {
    struct pf_mpi_row *rows; /* the section's first */
    struct pf_mpi_sizes *sizes;
    struct pf_mpi_row spare; /* for when even the reserve is spent */
    unsigned size_count;
    uint32_t last_sizes; /* the highest number that one of its rows can have */
    uint32_t own_sizes[PF_TALLY_SIZES];
    uint32_t buckets[1 << PF_TALLY_BITS];
};

void pf_tally_begin(struct pf_tally *tally);

struct pf_mpi_row *pf_tally_add(struct pf_tally *tally, uint32_t *bucket, uint32_t call,
                                enum pf_operation operation, int peer, int tag);

/* With no room for a new row, it gives one whose tag, or tag and peer, are PF_MPI_MERGED. */
PF_INLINE struct pf_mpi_row *pf_tally_row(struct pf_tally *tally, uint32_t call,
                                          enum pf_operation operation, int peer, int tag) {
    uint64_t key = ((uint64_t)(uint32_t)peer << 32 | (uint32_t)tag) ^ (uint64_t)call << 20;
    uint32_t *bucket = &tally->buckets[pf_mix(key + operation) >> (64 - PF_TALLY_BITS)];
    for (uint32_t number = *bucket; number;
         number = pf_spool_link(number, tally->rows[number - 1].next)) {
        struct pf_mpi_row *row = &tally->rows[number - 1];
        if (row->call == call && row->peer == peer && row->tag == tag &&
            row->operation == operation)
            return row;
    }
    return pf_tally_add(tally, bucket, call, operation, peer, tag);
}

PF_INLINE void pf_row_add_time(struct pf_mpi_row *row, uint64_t each, int64_t calls) {
    row->ticks += (int64_t)each * calls;
    row->least_ticks = pf_min(row->least_ticks, each);
    row->most_ticks = pf_max(row->most_ticks, each);
    row->squared_ticks += (double)(int64_t)each * (double)(int64_t)each * (double)calls;
}

PF_INLINE void pf_row_add_call(struct pf_mpi_row *row, uint64_t ticks) {
    row->calls++;
    pf_row_add_time(row, ticks, 1);
}

PF_INLINE unsigned pf_size_class(uint64_t bytes) {
    if (bytes <= 1)
        return (unsigned)bytes;
    return (unsigned)pf_min(65 - (unsigned)__builtin_clzll(bytes - 1), PF_SIZE_CLASSES - 1);
}

/* `sign` is -1 to take back one that was cancelled. */
PF_INLINE void pf_tally_transfer(struct pf_tally *tally, struct pf_mpi_row *row, uint64_t bytes,
                                 int64_t sign) {
    row->transfers += sign;
    row->bytes += (int64_t)bytes * sign;
    row->least_bytes = pf_min(row->least_bytes, bytes);
    row->most_bytes = pf_max(row->most_bytes, bytes);
    row->squared_bytes += (double)(int64_t)bytes * (double)((int64_t)bytes * sign);
    if (row->sizes - 1 < tally->last_sizes)
        tally->sizes[row->sizes - 1].transfers[pf_size_class(bytes)] += sign;
}
