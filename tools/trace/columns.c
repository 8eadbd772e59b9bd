#include "trace/columns.h"

static int8_t kind_of(uint64_t weight) {
    return (int8_t)(PF_KIND_LOAD * !!(weight & PF_LOAD) + PF_KIND_STORE * !!(weight & PF_STORE) +
                    PF_KIND_PREFETCH * !!(weight & PF_PREFETCH) +
                    PF_KIND_REPEAT * !!(weight & PF_UNFETCHED));
}

void pf_columns_feed(struct pf_columns *columns, const struct pf_record *records, size_t count,
                     const struct pf_origin *origin) {
    uint64_t pc = origin->pc, row = columns->rows;
    for (const struct pf_record *record = records; record < records + count; record++) {
        const uint64_t weight = pf_weights[record->type];
        pc = weight & (PF_FETCH | PF_UNFETCHED) ? record->address : pc;
        columns->pc[row] = pc;
        columns->address[row] = record->address;
        columns->size[row] = record->size;
        columns->kind[row] = kind_of(weight);
        /* A marker or an encoding is written over by the next record. */
        row += (weight & (PF_ACCESS | PF_UNFETCHED)) != 0;
    }
    for (; columns->rows < row; columns->rows++) {
        columns->pid[columns->rows] = origin->pid;
        columns->tid[columns->rows] = origin->tid;
    }
}
