#include "sources/mpi/tally.h"

#include "spool/spool.h"

/* Of all threads. Past it, a peer's new tags share a row. */
enum { MOST_TAGGED_ROWS = 8192 };

static uint64_t tagged_rows;

void pf_tally_begin(struct pf_tally *tally) {
    tally->rows = pf_spool_record(PF_SECTION_MPI_ROW, 0);
    tally->sizes = pf_spool_record(PF_SECTION_MPI_SIZES, 0);
}

static uint32_t sizes_for(struct pf_tally *tally, uint32_t call, enum pf_operation operation) {
    for (unsigned i = 0; i < tally->size_count; i++) {
        const struct pf_mpi_sizes *sizes = &tally->sizes[tally->own_sizes[i] - 1];
        if (sizes->call == call && sizes->operation == operation)
            return tally->own_sizes[i];
    }
    struct pf_mpi_sizes *sizes =
        tally->size_count < PF_TALLY_SIZES ? pf_spool_claim(PF_SECTION_MPI_SIZES) : NULL;
    if (!sizes)
        return 0;
    sizes->operation = operation;
    PF_STORE(sizes->call, call);
    tally->last_sizes = (uint32_t)(sizes - tally->sizes) + 1;
    return tally->own_sizes[tally->size_count++] = tally->last_sizes;
}

/* Tags may take a quarter of the section, and peers leave an eighth, so totals always have room. */
static bool has_room(int peer, int tag) {
    const struct pf_section *section = pf_spool_section(PF_SECTION_MPI_ROW);
    if (tag >= 0 && PF_LOAD(tagged_rows) >=
                        pf_min(MOST_TAGGED_ROWS, section->length / 4 / sizeof(struct pf_mpi_row)))
        return false;
    return (peer < 0 && tag < 0) || PF_LOAD(section->used) < section->length / 8 * 7;
}

struct pf_mpi_row *pf_tally_add(struct pf_tally *tally, uint32_t *bucket, uint32_t call,
                                enum pf_operation operation, int peer, int tag) {
    if (!has_room(peer, tag))
        return pf_tally_row(tally, call, operation, tag >= 0 ? peer : PF_MPI_MERGED, PF_MPI_MERGED);
    struct pf_mpi_row *row = pf_spool_claim(PF_SECTION_MPI_ROW);
    if (!row)
        return &tally->spare;
    if (tag >= 0)
        PF_ADD(tagged_rows, 1);
    *row = (struct pf_mpi_row){
        .least_ticks = UINT64_MAX,
        .least_bytes = UINT64_MAX,
        .operation = operation,
        .peer = peer,
        .tag = tag,
        .next = *bucket,
        .sizes = operation ? sizes_for(tally, call, operation) : 0,
    };
    PF_STORE(row->call, call);
    *bucket = (uint32_t)(row - tally->rows) + 1;
    return row;
}
