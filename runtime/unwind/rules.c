/* Runs in a signal handler. */
#include "unwind/rules.h"

_Static_assert(sizeof(struct pf_rule) == sizeof(uint64_t), "a rule is stored in one word");

enum { WORD = 8, SLOT_LIMIT = WORD << 11, CFA_LIMIT = 1 << 23 };

/* Sets `words` to where a register is saved, if a rule can say so. */
static bool slot_of(const struct pf_row *row, unsigned number, int64_t *words) {
    int64_t offset = row->operand[number];
    *words = row->how[number] == PF_AT_OFFSET ? offset / WORD : 0;
    return row->how[number] == PF_SAME ||
           (*words != 0 && offset % WORD == 0 && offset >= -SLOT_LIMIT && offset < SLOT_LIMIT);
}

/* Whether the expression at `address` is fp + offset, then a load if `loads`. */
static bool is_fp_relative(struct pf_window *window, uintptr_t address, bool loads,
                           int64_t *offset) {
    enum { BREG0 = 0x70, DEREF = 0x06 };
    struct pf_cursor cursor = {window, address, UINTPTR_MAX, false};
    uint64_t length = pf_read_uleb(&cursor);
    cursor.end = cursor.at + length;
    bool matches = pf_read_unsigned(&cursor, 1) == BREG0 + PF_FP;
    *offset = pf_read_sleb(&cursor);
    return matches && (!loads || pf_read_unsigned(&cursor, 1) == DEREF) && !cursor.failed &&
           cursor.at == cursor.end;
}

static struct pf_rule condense(struct pf_window *window, const struct pf_row *row) {
    const struct pf_rule interpret = {.kind = PF_RULE_INTERPRET};
    int64_t cfa = row->cfa_offset;
    int64_t ra;
    int64_t fp;
    enum pf_rule_kind kind = row->cfa_register == PF_SP ? PF_RULE_FROM_SP : PF_RULE_FROM_FP;
    if (row->how[PF_RA] == PF_UNDEFINED)
        return (struct pf_rule){.kind = PF_RULE_ROOT};
    if (!slot_of(row, PF_RA, &ra) || (!ra && !PF_HAS_LINK_REGISTER) || row->how[PF_SP] != PF_SAME)
        return interpret;
    if (row->cfa_expression) {
        kind = PF_RULE_REALIGNED;
        if (!is_fp_relative(window, row->cfa_expression, true, &cfa) ||
            row->how[PF_FP] != PF_AT_EXPRESSION ||
            !is_fp_relative(window, (uintptr_t)row->operand[PF_FP], false, &fp) || fp != 0)
            return interpret;
    } else if ((row->cfa_register != PF_SP && row->cfa_register != PF_FP) ||
               !slot_of(row, PF_FP, &fp)) {
        return interpret;
    }
    if (cfa < -CFA_LIMIT || cfa >= CFA_LIMIT)
        return interpret;
    return (struct pf_rule){.kind = kind, .ra = ra, .fp = fp, .cfa = cfa};
}

/* Where a signal handler returns to. It has no table under musl, or in aarch64's vDSO. */
static bool is_sigreturn(struct pf_window *window, uintptr_t pc) {
    char code[sizeof PF_SIGRETURN_CODE - 1];
    return pf_window_read(window, pc, code, sizeof code) &&
           memcmp(code, PF_SIGRETURN_CODE, sizeof code) == 0;
}

static void remember(struct pf_address_space *space, uint64_t key, struct pf_rule rule) {
    struct pf_cached_rule *slot = pf_rule_slot(space->rules, key);
    uint64_t bits;
    memcpy(&bits, &rule, sizeof bits);
    __atomic_store_n(&slot->rule, bits, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->check, key ^ pf_mix(bits), __ATOMIC_RELAXED);
}

struct pf_rule pf_rule_derive(struct pf_window *window, struct pf_cfi *cfi, uintptr_t address,
                              bool interrupted) {
    struct pf_address_space *space = window->space;
    uint32_t module = space->module_at(space, address);
    struct pf_rule rule = {.kind = PF_RULE_GUESS};
    struct pf_fde fde;
    uintptr_t block = address / PF_RULE_BLOCK * PF_RULE_BLOCK;
    bool whole_block = false;
    if (module && !space->follows_frame_pointers &&
        pf_fde_find(window, space->modules[module].frame_index, address, &fde)) {
        if (fde.is_signal_frame) {
            rule.kind = PF_RULE_SIGNAL;
        } else if (pf_cfi_run(cfi, &fde, address)) {
            rule = condense(window, &cfi->row);
            whole_block = cfi->from <= block && block + PF_RULE_BLOCK <= cfi->to;
        }
    } else if (is_sigreturn(window, address + !interrupted)) {
        rule.kind = PF_RULE_SIGNAL;
    } else if (space->follows_frame_pointers) {
        rule.kind = PF_RULE_CHAIN;
    } else if (module && !interrupted && space->modules[module].header == space->loader) {
        rule.kind = PF_RULE_ROOT; /* the loader's entry, which runs constructors and has no table */
    }
    rule.module = module;
    if (module)
        remember(space, interrupted && whole_block ? pf_block_key(address) : address, rule);
    return rule;
}
