/* How a spool's bytes are divided among its sections. */
#pragma once

#include "spool/format.h"

#include <stdbool.h>

/* The smallest page of any machine. The first holds the directory, the facts and the events. */
enum { PF_SPOOL_BLOCK = 4096, PF_FACTS_OFFSET = 2048 };

/* A section that a source asks for. */
struct pf_section_need {
    uint32_t record_size;
    uint32_t fraction; /* it takes the spool's size divided by this, if the samples can spare it */
    uint32_t most_bytes; /* 0 for no limit */
    bool
        is_all_or_none; /* it takes `most_bytes` if that is within its fraction, and else nothing */
    bool is_stream;     /* its old records are never read again, so they can leave memory */
};

struct pf_spool_plan {
    unsigned columns;  /* the counted events */
    bool may_be_brief; /* it stays in memory, with no file, until pf_spool_keep */
    struct pf_section_need needs[PF_MAX_SECTIONS + 1]; /* by kind */
};

/*
 * Adds the sections that every spool has to `plan`, and fills `directory`, which has a place for
 * each kind. The samples get all that is left, which is never under a quarter.
 */
void pf_spool_lay_out(struct pf_spool_plan *plan, uint64_t size, struct pf_section *directory);
