/* Records as columns, for perflow.read_trace. plugin/perflow/trace/native.py mirrors them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "trace/record.h"

enum { PF_BATCH_ROWS = 1 << 16 };
enum pf_kind { PF_KIND_INSTRUCTION, PF_KIND_LOAD, PF_KIND_STORE, PF_KIND_PREFETCH, PF_KIND_REPEAT };

struct pf_columns {
    uint64_t pid[PF_BATCH_ROWS], tid[PF_BATCH_ROWS], pc[PF_BATCH_ROWS], address[PF_BATCH_ROWS];
    uint16_t size[PF_BATCH_ROWS];
    int8_t kind[PF_BATCH_ROWS];
    uint64_t rows;
};

/* It must copy them. False stops the pass. */
typedef bool (*pf_take_columns)(uint64_t worker, const struct pf_columns *columns);

/* There must be room for `count` more. */
void pf_columns_feed(struct pf_columns *columns, const struct pf_record *records, size_t count,
                     const struct pf_origin *origin);
