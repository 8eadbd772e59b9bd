/* One thread's rows in the spool, by call, peer and tag. No other thread writes to them. */
#pragma once

#include "core/system.h"
#include "spool/format.h"

enum { PF_TALLY_BITS = 12, PF_TALLY_SIZES = 256, PF_SIZE_CLASSES = 40 };

struct pf_tally {
    struct pf_mpi_row *rows; /* the section's first */
    struct pf_mpi_sizes *sizes;
    struct pf_mpi_row spare; /* for when even the reserve is spent */
    unsigned size_count;
    uint32_t own_sizes[PF_TALLY_SIZES];
    uint32_t buckets[1 << PF_TALLY_BITS];
};

void pf_tally_begin(struct pf_tally *tally);

/* With no room for a new row, it gives one whose tag, or tag and peer, are PF_MPI_MERGED. */
struct pf_mpi_row *pf_tally_row(struct pf_tally *tally, uint32_t call, enum pf_operation operation,
                                int peer, int tag);

static inline void pf_row_add_time(struct pf_mpi_row *row, uint64_t each, int64_t calls) {
    row->ticks += (int64_t)each * calls;
    row->least_ticks = pf_min(row->least_ticks, each);
    row->most_ticks = pf_max(row->most_ticks, each);
    row->squared_ticks += (double)(int64_t)each * (double)(int64_t)each * (double)calls;
}

static inline void pf_row_add_call(struct pf_mpi_row *row, uint64_t ticks) {
    row->calls++;
    pf_row_add_time(row, ticks, 1);
}

static inline unsigned pf_size_class(uint64_t bytes) {
    if (bytes <= 1)
        return (unsigned)bytes;
    return (unsigned)pf_min(65 - (unsigned)__builtin_clzll(bytes - 1), PF_SIZE_CLASSES - 1);
}

/* `sign` is -1 to take back one that was cancelled. */
static inline void pf_tally_transfer(struct pf_tally *tally, struct pf_mpi_row *row, uint64_t bytes,
                                     int64_t sign) {
    row->transfers += sign;
    row->bytes += (int64_t)bytes * sign;
    row->least_bytes = pf_min(row->least_bytes, bytes);
    row->most_bytes = pf_max(row->most_bytes, bytes);
    row->squared_bytes += (double)(int64_t)bytes * (double)((int64_t)bytes * sign);
    if (row->sizes)
        tally->sizes[row->sizes - 1].transfers[pf_size_class(bytes)] += sign;
}
