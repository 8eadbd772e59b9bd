/* How often each instruction ran, and where it went next. For the tools opcodes and branches. */
#pragma once

#include "trace/list.h"
#include "trace/map.h"
#include "trace/record.h"

enum { PF_LONGEST_ENCODING = 16 };

/* Code that is written anew at one address has a row for each encoding. */
struct pf_instruction {
    uint64_t pid, address, size, type;
    /* For any instruction, `taken` counts when the next one was not its neighbour. */
    uint64_t executions, taken, not_taken;
    uint64_t encoding_size;
    uint8_t encoding[PF_LONGEST_ENCODING];
};

/* One worker's. All zeros is an empty one. */
struct pf_executions {
    /* From an address to 1 more than the index of its latest row. */
    struct pf_map numbers;
    struct pf_list rows;
};

/* What a thread carries from one run of records to the next. */
struct pf_flow {
    /* The instruction whose successor is awaited, if its size is not 0. */
    struct pf_record previous;
    /* For the instruction that comes next. */
    uint8_t encoding_size, encoding[PF_LONGEST_ENCODING];
};

/* False without memory. */
bool pf_executions_feed(struct pf_executions *executions, const struct pf_record *records,
                        size_t count, const struct pf_origin *origin, struct pf_flow *flow);
void pf_executions_free(struct pf_executions *executions);
