/* Runs in a signal handler. */
#include "unwind/expression.h"

/* DW_OP_* */
enum {
    DEREF = 0x06,
    CONST1U = 0x08,
    CONST8S = 0x0f,
    CONSTU = 0x10,
    CONSTS = 0x11,
    DUP = 0x12,
    DROP = 0x13,
    OVER = 0x14,
    SWAP = 0x16,
    AND = 0x1a,
    MINUS = 0x1c,
    MUL = 0x1e,
    NEG = 0x1f,
    NOT = 0x20,
    OR = 0x21,
    PLUS = 0x22,
    PLUS_UCONST = 0x23,
    SHL = 0x24,
    SHR = 0x25,
    XOR = 0x27,
    EQ = 0x29,
    GE = 0x2a,
    GT = 0x2b,
    LE = 0x2c,
    LT = 0x2d,
    NE = 0x2e,
    LIT0 = 0x30,
    LIT31 = 0x4f,
    BREG0 = 0x70,
    BREG31 = 0x8f,
    BREGX = 0x92,
    NOP = 0x96,
};
enum { STACK_SLOTS = 16, MAX_BYTES = 256 };

struct machine {
    struct pf_cursor cursor; /* its `failed` stands for every kind of failure */
    const struct pf_registers *registers;
    unsigned depth;
    uint64_t stack[STACK_SLOTS];
};

static void push(struct machine *machine, uint64_t value) {
    if (machine->depth < STACK_SLOTS)
        machine->stack[machine->depth++] = value;
    else
        machine->cursor.failed = true;
}

static uint64_t pop(struct machine *machine) {
    if (machine->depth > 0)
        return machine->stack[--machine->depth];
    machine->cursor.failed = true;
    return 0;
}

static void push_register(struct machine *machine, uint64_t number) {
    uint64_t offset = (uint64_t)pf_read_sleb(&machine->cursor);
    if (number < PF_REGISTERS && (machine->registers->known >> number & 1))
        push(machine, machine->registers->value[number] + offset);
    else
        machine->cursor.failed = true;
}

static uint64_t combine(struct machine *machine, unsigned operation) {
    uint64_t b = pop(machine);
    uint64_t a = pop(machine);
    switch (operation) {
    case AND:
        return a & b;
    case OR:
        return a | b;
    case XOR:
        return a ^ b;
    case PLUS:
        return a + b;
    case MINUS:
        return a - b;
    case MUL:
        return a * b;
    case SHL:
        return b < 64 ? a << b : 0;
    case SHR:
        return b < 64 ? a >> b : 0;
    case EQ:
        return a == b;
    case NE:
        return a != b;
    case GE:
        return (int64_t)a >= (int64_t)b;
    case GT:
        return (int64_t)a > (int64_t)b;
    case LE:
        return (int64_t)a <= (int64_t)b;
    case LT:
        return (int64_t)a < (int64_t)b;
    case OVER:
        push(machine, a);
        push(machine, b);
        return a;
    case SWAP:
        push(machine, b);
        return a;
    default:
        machine->cursor.failed = true;
        return 0;
    }
}

static void run_operation(struct machine *machine, unsigned operation) {
    struct pf_cursor *cursor = &machine->cursor;
    uint64_t value = 0;
    switch (operation) {
    case NOP:
        break;
    case CONSTU:
        push(machine, pf_read_uleb(cursor));
        break;
    case CONSTS:
        push(machine, (uint64_t)pf_read_sleb(cursor));
        break;
    case BREGX:
        push_register(machine, pf_read_uleb(cursor));
        break;
    case DROP:
        pop(machine);
        break;
    case NEG:
        push(machine, -pop(machine));
        break;
    case NOT:
        push(machine, ~pop(machine));
        break;
    case PLUS_UCONST:
        value = pop(machine);
        push(machine, value + pf_read_uleb(cursor));
        break;
    case DUP:
        value = pop(machine);
        push(machine, value);
        push(machine, value);
        break;
    case DEREF:
        if (!pf_window_read(cursor->window, pop(machine), &value, sizeof value))
            cursor->failed = true;
        push(machine, value);
        break;
    default:
        push(machine, combine(machine, operation));
    }
}

bool pf_evaluate(struct pf_window *window, uintptr_t address, const struct pf_registers *registers,
                 uintptr_t *value) {
    struct machine machine = {{window, address, UINTPTR_MAX, false}, registers, 1, {*value}};
    struct pf_cursor *cursor = &machine.cursor;
    uint64_t length = pf_read_uleb(cursor);
    cursor->failed |= length > MAX_BYTES;
    cursor->end = cursor->at + length;
    while (cursor->at < cursor->end && !cursor->failed) {
        unsigned operation = (unsigned)pf_read_unsigned(cursor, 1);
        if (operation >= LIT0 && operation <= LIT31) {
            push(&machine, operation - LIT0);
        } else if (operation >= BREG0 && operation <= BREG31) {
            push_register(&machine, operation - BREG0);
        } else if (operation >= CONST1U && operation <= CONST8S) {
            size_t bytes = 1U << (operation - CONST1U) / 2;
            push(&machine, operation & 1 ? (uint64_t)pf_read_signed(cursor, bytes)
                                         : pf_read_unsigned(cursor, bytes));
        } else {
            run_operation(&machine, operation);
        }
    }
    *value = pop(&machine);
    return !cursor->failed;
}
