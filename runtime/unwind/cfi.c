/* Runs in a signal handler. */
#include "unwind/cfi.h"

#include <string.h>

/* DW_CFA_* */
enum {
    NOP = 0x00,
    SET_LOC = 0x01,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2 = 0x03,
    ADVANCE_LOC4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEF_CFA = 0x0c,
    DEF_CFA_REGISTER = 0x0d,
    DEF_CFA_OFFSET = 0x0e,
    DEF_CFA_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SF = 0x11,
    DEF_CFA_SF = 0x12,
    DEF_CFA_OFFSET_SF = 0x13,
    VAL_OFFSET = 0x14,
    VAL_OFFSET_SF = 0x15,
    VAL_EXPRESSION = 0x16,
    NEGATE_RA_STATE = 0x2d,
    GNU_ARGS_SIZE = 0x2e,
    GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
    /* These three hold their first operand in the low six bits. */
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
};

static void set(struct pf_row *row, uint64_t number, enum pf_how how, uint64_t operand) {
    if (number >= PF_REGISTERS)
        return; /* a vector register */
    row->how[number] = how;
    row->operand[number] = (int64_t)operand;
}

static void restore(struct pf_cfi *cfi, uint64_t number) {
    if (number < PF_REGISTERS)
        set(&cfi->row, number, cfi->initial.how[number], (uint64_t)cfi->initial.operand[number]);
}

static uintptr_t skip_expression(struct pf_cursor *cursor) {
    uintptr_t start = cursor->at;
    pf_skip(cursor, pf_read_uleb(cursor));
    return start;
}

/* The instructions that name a register first. */
static bool run_register_rule(struct pf_cfi *cfi, struct pf_cursor *cursor, unsigned operation,
                              uint64_t scale) {
    struct pf_row *row = &cfi->row;
    uint64_t number = pf_read_uleb(cursor);
    switch (operation) {
    case OFFSET_EXTENDED:
        set(row, number, PF_AT_OFFSET, pf_read_uleb(cursor) * scale);
        break;
    case OFFSET_EXTENDED_SF:
        set(row, number, PF_AT_OFFSET, (uint64_t)pf_read_sleb(cursor) * scale);
        break;
    case GNU_NEGATIVE_OFFSET_EXTENDED:
        set(row, number, PF_AT_OFFSET, -(pf_read_uleb(cursor) * scale));
        break;
    case VAL_OFFSET:
        set(row, number, PF_IS_OFFSET, pf_read_uleb(cursor) * scale);
        break;
    case VAL_OFFSET_SF:
        set(row, number, PF_IS_OFFSET, (uint64_t)pf_read_sleb(cursor) * scale);
        break;
    case RESTORE_EXTENDED:
        restore(cfi, number);
        break;
    case UNDEFINED:
        set(row, number, PF_UNDEFINED, 0);
        break;
    case SAME_VALUE:
        set(row, number, PF_SAME, 0);
        break;
    case REGISTER:
        set(row, number, PF_IN_REGISTER, pf_read_uleb(cursor));
        break;
    case EXPRESSION:
        set(row, number, PF_AT_EXPRESSION, skip_expression(cursor));
        break;
    case VAL_EXPRESSION:
        set(row, number, PF_IS_EXPRESSION, skip_expression(cursor));
        break;
    default:
        return false;
    }
    return true;
}

static void define_cfa(struct pf_row *row, uint64_t number) {
    row->cfa_register = number;
    row->cfa_expression = 0;
}

static bool run_rule(struct pf_cfi *cfi, struct pf_cursor *cursor, unsigned operation,
                     uint64_t scale) {
    struct pf_row *row = &cfi->row;
    switch (operation) {
    case NOP:
    case NEGATE_RA_STATE: /* return addresses are always stripped */
        break;
    case GNU_ARGS_SIZE:
        pf_read_uleb(cursor);
        break;
    case REMEMBER_STATE:
        if (cfi->depth == PF_REMEMBERED_ROWS)
            return false;
        cfi->remembered[cfi->depth++] = *row;
        break;
    case RESTORE_STATE:
        if (cfi->depth == 0)
            return false;
        *row = cfi->remembered[--cfi->depth];
        break;
    case DEF_CFA:
        define_cfa(row, pf_read_uleb(cursor));
        row->cfa_offset = (int64_t)pf_read_uleb(cursor);
        break;
    case DEF_CFA_SF:
        define_cfa(row, pf_read_uleb(cursor));
        row->cfa_offset = (int64_t)((uint64_t)pf_read_sleb(cursor) * scale);
        break;
    case DEF_CFA_REGISTER:
        define_cfa(row, pf_read_uleb(cursor));
        break;
    case DEF_CFA_OFFSET:
        row->cfa_offset = (int64_t)pf_read_uleb(cursor);
        break;
    case DEF_CFA_OFFSET_SF:
        row->cfa_offset = (int64_t)((uint64_t)pf_read_sleb(cursor) * scale);
        break;
    case DEF_CFA_EXPRESSION:
        row->cfa_expression = skip_expression(cursor);
        break;
    default:
        return run_register_rule(cfi, cursor, operation, scale);
    }
    return true;
}

static bool run(struct pf_cfi *cfi, const struct pf_fde *fde, struct pf_cursor cursor,
                uintptr_t address) {
    const uint64_t scale = (uint64_t)fde->data_alignment;
    while (cursor.at < cursor.end && !cursor.failed) {
        unsigned operation = (unsigned)pf_read_unsigned(&cursor, 1);
        unsigned low_bits = operation & 0x3f;
        uintptr_t next = cfi->from;
        if (operation >= RESTORE)
            restore(cfi, low_bits);
        else if (operation >= OFFSET)
            set(&cfi->row, low_bits, PF_AT_OFFSET, pf_read_uleb(&cursor) * scale);
        else if (operation >= ADVANCE_LOC)
            next += low_bits * fde->code_alignment;
        else if (operation >= ADVANCE_LOC1 && operation <= ADVANCE_LOC4)
            next +=
                pf_read_unsigned(&cursor, 1U << (operation - ADVANCE_LOC1)) * fde->code_alignment;
        else if (operation == SET_LOC)
            next = pf_read_pointer(&cursor, fde->pointer_encoding);
        else if (!run_rule(cfi, &cursor, operation, scale))
            return false;
        if (next > address) {
            cfi->to = next < cfi->to ? next : cfi->to;
            break;
        }
        cfi->from = next;
    }
    return !cursor.failed;
}

bool pf_cfi_run(struct pf_cfi *cfi, const struct pf_fde *fde, uintptr_t address) {
    memset(&cfi->row, 0, sizeof cfi->row);
    cfi->row.cfa_register = PF_REGISTERS;
    cfi->initial = cfi->row;
    cfi->depth = 0;
    cfi->from = fde->start;
    cfi->to = fde->end;
    if (fde->return_column >= PF_REGISTERS || !run(cfi, fde, fde->initial, address))
        return false;
    cfi->initial = cfi->row;
    if (!run(cfi, fde, fde->own, address))
        return false;
    /* Hand-written code may keep its return address in another register. */
    if (fde->return_column != PF_RA) {
        enum pf_how how = cfi->row.how[fde->return_column];
        if (how == PF_SAME)
            set(&cfi->row, PF_RA, PF_IN_REGISTER, fde->return_column);
        else
            set(&cfi->row, PF_RA, how, (uint64_t)cfi->row.operand[fde->return_column]);
    }
    return true;
}
