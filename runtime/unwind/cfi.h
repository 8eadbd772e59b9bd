/* Runs a function's call-frame instructions up to an address: DWARF 5, section 6.4. */
#pragma once

#include "unwind/fde.h"
#include "unwind/machine.h"

/* Where the caller's value of a register is. CFA is the stack pointer before the call. */
enum pf_how {
    PF_SAME,
    PF_UNDEFINED,
    PF_AT_OFFSET, /* from the CFA */
    PF_IS_OFFSET,
    PF_IN_REGISTER,
    PF_AT_EXPRESSION, /* the operand is the address of its length */
    PF_IS_EXPRESSION,
};

struct pf_row {
    uint64_t cfa_register;
    int64_t cfa_offset;
    uintptr_t cfa_expression; /* 0 unless it replaces the two above */
    unsigned char how[PF_REGISTERS];
    int64_t operand[PF_REGISTERS];
};

enum { PF_REMEMBERED_ROWS = 6 };

/* Too large for a signal stack, so each thread has one. */
struct pf_cfi {
    struct pf_row row;
    uintptr_t from, to; /* the addresses that `row` holds for */
    struct pf_row initial, remembered[PF_REMEMBERED_ROWS];
    unsigned depth;
};

bool pf_cfi_run(struct pf_cfi *cfi, const struct pf_fde *fde, uintptr_t address);
