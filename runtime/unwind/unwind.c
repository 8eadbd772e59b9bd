/* Runs in a signal handler. */
#include "unwind/unwind.h"

#include "spool/spool.h"
#include "unwind/expression.h"
#include "unwind/rules.h"

enum { WORD = 8, LARGEST_CHAINED_FRAME = 64 * 1024 * 1024 };

enum step { STEPPED, AT_ROOT, STUCK, NEEDS_REGISTERS };

#define BIT(number) (1U << (number))

struct walk {
    struct pf_unwinder *unwinder;
    struct pf_address_space *space;
    uintptr_t pc, sp, fp;
    /* Where all the registers of this frame are, if a signal interrupted it; else 0. */
    uintptr_t context;
    bool is_context_ours; /* the first is in the unwinder's own memory, and later ones on the stack
                           */
    uintptr_t link;       /* the link register, while there is a context or a stub has saved it */
    bool is_link_saved;
    /* Only a thorough walk, which interprets every frame, keeps these. */
    struct pf_registers *registers;
};

/* Any word of the stack, between the program's variables too. */
#ifdef __SANITIZE_ADDRESS__
__attribute__((no_sanitize("address", "alignment")))
#endif
static inline uintptr_t
word_at(uintptr_t address) {
    return *(const volatile uintptr_t *)address;
}

/* How many addresses, from `low` on, start a word that can be read directly. */
static inline uintptr_t direct_reach(const struct pf_stack_bounds *bounds) {
    return bounds->high ? bounds->high - bounds->low - (WORD - 1) : 0;
}

static inline bool load(struct walk *walk, uintptr_t address, uintptr_t *value) {
    struct pf_unwinder *unwinder = walk->unwinder;
    if (address - unwinder->bounds.low < direct_reach(&unwinder->bounds)) {
        *value = word_at(address);
        return true;
    }
    uintptr_t copied = 0;
    bool readable = pf_window_read(&unwinder->stack, address, &copied, WORD);
    *value = copied;
    return readable;
}

bool pf_unwind_load(struct pf_unwinder *unwinder, uintptr_t address, uintptr_t *value) {
    return load(&(struct walk){.unwinder = unwinder}, address, value);
}

static uintptr_t address_of(const struct walk *walk) {
    return walk->pc - !walk->context; /* a return address may be past the end of its function */
}

static inline enum step advance(struct walk *walk, uintptr_t pc, uintptr_t sp, uintptr_t fp) {
    if (sp < walk->sp || (sp == walk->sp && !walk->context && !walk->is_link_saved))
        return STUCK;
    walk->pc = pf_code_address(pc);
    walk->sp = sp;
    walk->fp = fp;
    walk->context = 0;
    walk->is_link_saved = false;
    return STEPPED;
}

static inline bool load_link_register(const struct walk *walk, uintptr_t *ra) {
    *ra = walk->link;
    return PF_HAS_LINK_REGISTER && (walk->context || walk->is_link_saved);
}

static inline enum step follow_rule(struct walk *walk, struct pf_rule rule) {
    uintptr_t cfa = (rule.kind == PF_RULE_FROM_SP ? walk->sp : walk->fp) + (uintptr_t)rule.cfa;
    uintptr_t fp = walk->fp;
    uintptr_t ra;
    if (rule.kind == PF_RULE_REALIGNED && !(load(walk, cfa, &cfa) && load(walk, fp, &fp)))
        return STUCK;
    if (rule.fp && !load(walk, cfa + (uintptr_t)rule.fp * WORD, &fp))
        return STUCK;
    if (rule.ra ? !load(walk, cfa + (uintptr_t)rule.ra * WORD, &ra)
                : !load_link_register(walk, &ra))
        return STUCK;
    return ra ? advance(walk, ra, cfa, fp) : AT_ROOT;
}

static enum step leave_signal(struct walk *walk) {
    walk->context = walk->sp + PF_SIGNAL_CONTEXT;
    walk->is_context_ours = false;
    if (!load(walk, walk->context + PF_CONTEXT_PC, &walk->pc) ||
        !load(walk, walk->context + pf_context_offset(PF_RA), &walk->link) ||
        !load(walk, walk->context + pf_context_offset(PF_SP), &walk->sp) ||
        !load(walk, walk->context + pf_context_offset(PF_FP), &walk->fp))
        return STUCK;
    pf_stack_bounds_reach(&walk->unwinder->bounds, walk->sp);
    return STEPPED;
}

static enum step follow_chain(struct walk *walk) {
    uintptr_t fp;
    uintptr_t ra;
    if (walk->fp == 0) /* the ABI's mark for the outermost frame, unless the register holds data */
        return walk->unwinder->bounds.high - walk->sp < 32 * 1024UL && !walk->context ? AT_ROOT
                                                                                      : STUCK;
    if (walk->fp % WORD || walk->fp - walk->sp > LARGEST_CHAINED_FRAME ||
        !load(walk, walk->fp, &fp) || !load(walk, walk->fp + WORD, &ra))
        return STUCK;
    return advance(walk, ra, walk->fp + 2UL * WORD, fp);
}

static bool is_return_address(struct walk *walk, uintptr_t address) {
    unsigned char before[8];
    return pf_window_read(&walk->unwinder->tables, address - sizeof before, before,
                          sizeof before) &&
           pf_ends_in_call(before);
}

/* Code without a table is mostly a stub or a leaf that has no frame; else it may keep fp. */
static enum step guess(struct walk *walk) {
    uintptr_t ra;
    if (walk->context &&
        (PF_HAS_LINK_REGISTER ? load_link_register(walk, &ra) : load(walk, walk->sp, &ra)) &&
        is_return_address(walk, pf_code_address(ra)))
        return advance(walk, ra, walk->sp + (PF_HAS_LINK_REGISTER ? 0 : WORD), walk->fp);
    return follow_chain(walk) == STEPPED && is_return_address(walk, walk->pc) ? STEPPED : STUCK;
}

static struct pf_registers registers_of(struct walk *walk) {
    struct pf_registers registers = {0};
    if (walk->registers)
        registers = *walk->registers;
    for (unsigned number = 0; walk->context && number < PF_REGISTERS; number++) {
        const uintptr_t saved = walk->context + pf_context_offset(number);
        if (walk->is_context_ours)
            registers.value[number] = word_at(saved);
        if (walk->is_context_ours || load(walk, saved, &registers.value[number]))
            registers.known |= BIT(number);
    }
    registers.value[PF_SP] = walk->sp;
    registers.value[PF_FP] = walk->fp;
    registers.known |= BIT(PF_SP) | BIT(PF_FP);
    return registers;
}

static bool recover(struct walk *walk, const struct pf_registers *callee, uintptr_t cfa,
                    unsigned number, uintptr_t *value) {
    const struct pf_row *row = &walk->unwinder->cfi.row;
    uintptr_t operand = (uintptr_t)row->operand[number];
    switch (row->how[number]) {
    case PF_SAME:
    case PF_IN_REGISTER:
        operand = row->how[number] == PF_SAME ? number : operand;
        if (operand >= PF_REGISTERS)
            return false;
        *value = operand == PF_SP && number == PF_SP ? cfa : callee->value[operand];
        return callee->known & BIT(operand);
    case PF_AT_OFFSET:
        return load(walk, cfa + operand, value);
    case PF_IS_OFFSET:
        *value = cfa + operand;
        return true;
    case PF_AT_EXPRESSION:
    case PF_IS_EXPRESSION:
        *value = cfa;
        return pf_evaluate(&walk->unwinder->tables, operand, callee, value) &&
               (row->how[number] == PF_IS_EXPRESSION || load(walk, *value, value));
    default:
        return false;
    }
}

static enum step interpret(struct walk *walk, uint32_t module) {
    struct pf_unwinder *unwinder = walk->unwinder;
    const struct pf_row *row = &unwinder->cfi.row;
    struct pf_fde fde;
    if (!pf_fde_find(&unwinder->tables, walk->space->modules[module].frame_index, address_of(walk),
                     &fde) ||
        !pf_cfi_run(&unwinder->cfi, &fde, address_of(walk)))
        return STUCK;
    const struct pf_registers callee = registers_of(walk);
    uintptr_t cfa = 0;
    if (row->cfa_expression) {
        if (!pf_evaluate(&unwinder->tables, row->cfa_expression, &callee, &cfa))
            return NEEDS_REGISTERS;
    } else if (row->cfa_register < PF_REGISTERS && (callee.known & BIT(row->cfa_register))) {
        cfa = callee.value[row->cfa_register] + (uintptr_t)row->cfa_offset;
    } else {
        return NEEDS_REGISTERS;
    }
    struct pf_registers caller = {0};
    for (unsigned number = 0; number < PF_REGISTERS; number++)
        if (recover(walk, &callee, cfa, number, &caller.value[number]))
            caller.known |= BIT(number);
    if (!(caller.known & BIT(PF_RA)) || !(caller.known & BIT(PF_SP)))
        return NEEDS_REGISTERS;
    if (walk->registers)
        *walk->registers = caller;
    return advance(walk, caller.value[PF_RA], caller.value[PF_SP], caller.value[PF_FP]);
}

/* Kept apart so that the loop's common path stays small. */
__attribute__((noinline)) static enum step rare_step(struct walk *walk, struct pf_rule rule) {
    switch (rule.kind) {
    case PF_RULE_SIGNAL:
        return leave_signal(walk);
    case PF_RULE_CHAIN:
        return follow_chain(walk);
    case PF_RULE_GUESS:
        return guess(walk);
    default:
        return interpret(walk, rule.module);
    }
}

static inline struct pf_rule rule_for(struct walk *walk, uint32_t checked_module) {
    struct pf_rule rule;
    uintptr_t address = address_of(walk);
    if (((walk->context && pf_rule_cached(walk->space->rules, pf_block_key(address), &rule)) ||
         pf_rule_cached(walk->space->rules, address, &rule)) &&
        rule.module &&
        (rule.module == checked_module || pf_module_is_loaded(walk->space, rule.module)))
        return rule;
    return pf_rule_derive(&walk->unwinder->tables, &walk->unwinder->cfi, address, walk->context);
}

/*
 * Nearly every frame is a plain call, with a cached rule, on the thread's own stack. This takes as
 * many of those as there are in a row, with its state in registers. Returns the new depth.
 */
static inline unsigned follow_plain_calls(struct walk *walk, unsigned depth) {
    struct pf_unwinder *unwinder = walk->unwinder;
    const uintptr_t low = unwinder->bounds.low;
    const uintptr_t reach = direct_reach(&unwinder->bounds);
    struct pf_cached_rule *const rules = walk->space->rules;
    uintptr_t pc = walk->pc, sp = walk->sp, fp = walk->fp;
    uintptr_t bias = 0;
    uint32_t module = 0, record = 0;
    for (struct pf_rule rule; depth < PF_MAX_DEPTH && pf_rule_cached(rules, pc - 1, &rule);
         depth++) {
        uintptr_t cfa = (rule.kind == PF_RULE_FROM_SP ? sp : fp) + (uintptr_t)rule.cfa;
        uintptr_t saved_ra = cfa + (uintptr_t)rule.ra * WORD;
        uintptr_t saved_fp = cfa + (uintptr_t)rule.fp * WORD;
        if (rule.kind > PF_RULE_FROM_FP || !rule.ra || cfa <= sp || saved_ra - low >= reach ||
            saved_fp - low >= reach)
            break;
        if (rule.module != module) {
            module = rule.module;
            if (!pf_module_is_loaded(walk->space, module))
                break;
            bias = walk->space->modules[module].bias;
            record = walk->space->modules[module].record;
        }
        uintptr_t ra = word_at(saved_ra);
        if (!ra)
            break;
        unwinder->frames[depth] = pf_frame(record, pc - 1 - bias);
        unwinder->visited[depth].rule = pf_rule_slot(rules, pc - 1);
        unwinder->visited[depth].return_address = (const void *)saved_ra;
        unwinder->visited[depth].sp = sp;
        pc = pf_code_address(ra);
        fp = rule.fp ? word_at(saved_fp) : fp;
        sp = cfa;
    }
    walk->pc = pc;
    walk->sp = sp;
    walk->fp = fp;
    return depth;
}

/* An instrumented function's stub is unwound as the instruction that it stands for. */
__attribute__((noinline)) static void leave_stub(struct walk *walk) {
    struct pf_stub_origin origin;
    if (!walk->space->find_stub_origin(walk->pc, &origin))
        return;
    if (origin.link)
        walk->is_link_saved = load(walk, walk->sp + origin.link, &walk->link);
    walk->pc = origin.address + !walk->context;
    walk->sp += origin.pushed;
}

/* Adds any number of frames. Where it gets stuck, the last is the address that it was at. */
__attribute__((noinline)) static enum step leave_jit(struct walk *walk, unsigned *depth) {
    struct pf_unwinder *unwinder = walk->unwinder;
    struct pf_jit_frame frame = {walk->pc, walk->sp, walk->fp, walk->link, walk->context};
    const uintptr_t sp = walk->sp;
    unwinder->depth = *depth;
    const bool has_stepped = unwinder->jit->step(unwinder->jit, &frame) &&
                             advance(walk, frame.pc, frame.sp, frame.fp) == STEPPED;
    if (!has_stepped && unwinder->depth == *depth)
        pf_unwind_push(unwinder, pf_frame(0, address_of(walk)));
    for (; *depth < unwinder->depth; ++*depth)
        unwinder->visited[*depth].sp = sp;
    if (walk->registers)
        walk->registers->known = 0;
    return has_stepped ? STEPPED : STUCK;
}

/* Returns STEPPED if the stack is deeper than there is room for. */
PF_HOT static enum step run(struct walk walk) {
    struct pf_unwinder *unwinder = walk.unwinder;
    enum step step = STEPPED;
    uint32_t module = 0;
    unsigned depth = 0;
    while (step == STEPPED && depth < PF_MAX_DEPTH) {
        if (PF_UNLIKELY(walk.space->find_stub_origin))
            leave_stub(&walk);
        if (PF_UNLIKELY(unwinder->jit) && walk.pc >= unwinder->jit->code.start &&
            walk.pc < unwinder->jit->code.end) {
            step = leave_jit(&walk, &depth);
            continue;
        }
        struct pf_rule rule = rule_for(&walk, module);
        module = rule.module;
        if (!module && rule.kind == PF_RULE_CHAIN && !walk.context &&
            !is_return_address(&walk, walk.pc)) {
            step = STUCK; /* fp held data, not a frame */
            break;
        }
        /* Named by its own first instruction: nothing called it. */
        uintptr_t address = rule.kind == PF_RULE_SIGNAL ? walk.pc : address_of(&walk);
        const struct pf_module *holder = &walk.space->modules[module];
        unwinder->visited[depth].sp = walk.sp;
        unwinder->frames[depth++] = pf_frame(holder->record, address - holder->bias);
        if (rule.kind <= PF_RULE_REALIGNED && !walk.registers)
            step = follow_rule(&walk, rule);
        else
            step = rule.kind == PF_RULE_ROOT ? AT_ROOT : rare_step(&walk, rule);
        if (step == STEPPED && !walk.context && !walk.registers)
            depth = follow_plain_calls(&walk, depth);
    }
    unwinder->depth = depth;
    unwinder->is_at_root = step == AT_ROOT;
    unwinder->last_pc = walk.pc;
    unwinder->last_sp = walk.sp;
    return step;
}

PF_HOT void pf_unwind_prefetch(const struct pf_unwinder *unwinder) {
    for (unsigned depth = 1; depth < unwinder->depth; depth++) {
        __builtin_prefetch(unwinder->visited[depth].rule);
        __builtin_prefetch(unwinder->visited[depth].return_address);
    }
}

PF_HOT enum pf_stack_status pf_unwind(struct pf_unwinder *unwinder, struct pf_address_space *space,
                                      const ucontext_t *context) {
    struct walk walk = {
        .unwinder = unwinder,
        .space = space,
        .pc = word_at((uintptr_t)context + PF_CONTEXT_PC),
        .sp = word_at((uintptr_t)context + pf_context_offset(PF_SP)),
        .fp = word_at((uintptr_t)context + pf_context_offset(PF_FP)),
        .context = (uintptr_t)context,
        .is_context_ours = true,
        .link = word_at((uintptr_t)context + pf_context_offset(PF_RA)),
    };
    pf_window_open(&unwinder->stack, space);
    pf_window_open(&unwinder->tables, space);
    pf_stack_bounds_reach(&unwinder->bounds, walk.sp);
    enum step step = run(walk);
    if (step == NEEDS_REGISTERS) {
        struct pf_registers registers = {0};
        walk.registers = &registers;
        step = run(walk);
    }
    if (step == AT_ROOT)
        return PF_STACK_COMPLETE;
    return step == STEPPED ? PF_STACK_TRUNCATED : PF_STACK_INCOMPLETE;
}
