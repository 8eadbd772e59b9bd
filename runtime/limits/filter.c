/*
 * A filter is a classic BPF program, whose jumps only go forward. One pass follows every path that
 * a call can take, and takes both branches of a test on anything but its number and architecture.
 */
#include "limits/filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* What the accumulator may hold as an instruction is reached. */
enum { HAS_NUMBER = 1, HAS_ARCHITECTURE = 2, HAS_ANYTHING = 4 };

static enum pf_filter_verdict verdict_of(uint32_t action) {
    const uint32_t log = 0x7ffc0000; /* SECCOMP_RET_LOG, which old headers lack */
    const uint32_t kind = action & ~SECCOMP_RET_DATA;
    if (kind == SECCOMP_RET_ALLOW || kind == log)
        return PF_FILTER_ALLOWS;
    /* An error of 0 is a success that did nothing. */
    return kind == SECCOMP_RET_ERRNO && action != kind ? PF_FILTER_FAILS_IT : PF_FILTER_MAY_KILL;
}

static bool is_true(struct sock_filter test, uint32_t value) {
    switch (BPF_OP(test.code)) {
    case BPF_JEQ:
        return value == test.k;
    case BPF_JGT:
        return value > test.k;
    case BPF_JGE:
        return value >= test.k;
    default:
        return value & test.k;
    }
}

/* What the accumulator holds after an instruction that is neither a jump nor a return. */
static uint8_t after(struct sock_filter instruction, uint8_t before) {
    if (instruction.code != (BPF_LD | BPF_W | BPF_ABS))
        return BPF_CLASS(instruction.code) == BPF_ST ? before : HAS_ANYTHING;
    if (instruction.k == offsetof(struct seccomp_data, nr))
        return HAS_NUMBER;
    return instruction.k == offsetof(struct seccomp_data, arch) ? HAS_ARCHITECTURE : HAS_ANYTHING;
}

enum pf_filter_verdict pf_filter_judge(const struct sock_filter *filter, unsigned length,
                                       uint32_t number) {
    static uint8_t reached[BPF_MAXINSNS + 1 + UINT8_MAX];
    enum pf_filter_verdict worst = PF_FILTER_ALLOWS;
    memset(reached, 0, sizeof reached);
    reached[0] = HAS_ANYTHING;
    for (unsigned at = 0; at < length; at++) {
        const struct sock_filter instruction = filter[at];
        const uint8_t holds = reached[at];
        uint8_t *next = &reached[at + 1];
        if (!holds)
            continue;
        if (BPF_CLASS(instruction.code) == BPF_RET) {
            const enum pf_filter_verdict verdict = BPF_RVAL(instruction.code) == BPF_K
                                                       ? verdict_of(instruction.k)
                                                       : PF_FILTER_MAY_KILL;
            worst = verdict > worst ? verdict : worst;
        } else if (BPF_CLASS(instruction.code) != BPF_JMP) {
            *next |= after(instruction, holds);
        } else if (BPF_OP(instruction.code) == BPF_JA) {
            next[instruction.k < length - at ? instruction.k : 0] |= holds;
        } else {
            const uint8_t open = BPF_SRC(instruction.code) == BPF_K ? holds & HAS_ANYTHING : holds;
            next[instruction.jt] |= open;
            next[instruction.jf] |= open;
            next[is_true(instruction, number) ? instruction.jt : instruction.jf] |=
                holds & HAS_NUMBER;
            next[is_true(instruction, ARCHITECTURE) ? instruction.jt : instruction.jf] |=
                holds & HAS_ARCHITECTURE;
        }
    }
    return worst;
}
