/*
 * All that the unwinder knows of x86-64 and aarch64. Registers go by their DWARF numbers. Safe in a
 * signal handler.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__)

/* A call pushes the return address, and DWARF gives it a column that is no real register. */
enum { PF_FP = 6, PF_SP = 7, PF_RA = 16, PF_REGISTERS = 17, PF_HAS_LINK_REGISTER = false };

/* mov $15, %rax; syscall */
#define PF_SIGRETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"
/* From the stack pointer at that code to the saved ucontext_t. */
#define PF_SIGNAL_CONTEXT 0
#define PF_CONTEXT_PC offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])

/* As much of getcontext, which musl lacks, as a walk from here needs. */
#define PF_CAPTURE_CONTEXT(context)                                                                \
    __asm__ volatile("lea 0(%%rip), %%rax; mov %%rax, %0; mov %%rsp, %1; mov %%rbp, %2"            \
                     : "=m"((context).uc_mcontext.gregs[REG_RIP]),                                 \
                       "=m"((context).uc_mcontext.gregs[REG_RSP]),                                 \
                       "=m"((context).uc_mcontext.gregs[REG_RBP])                                  \
                     :                                                                             \
                     : "rax")

static inline size_t pf_context_offset(unsigned number) {
    static const unsigned char slots[PF_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return offsetof(ucontext_t, uc_mcontext.gregs) + slots[number] * sizeof(greg_t);
}

static inline uintptr_t pf_code_address(uintptr_t address) {
    return address;
}

/* What a system call has returned, if the context is right after one. */
static inline long pf_context_result(const ucontext_t *context) {
    return context->uc_mcontext.gregs[REG_RAX];
}

/* Whether the eight bytes before an address end in a call: direct, or through FF /2. */
static inline bool pf_ends_in_call(const unsigned char before[8]) {
    static const unsigned char lengths[] = {2, 3, 4, 6, 7};
    for (size_t i = 0; i < sizeof lengths; i++)
        if (before[8 - lengths[i]] == 0xff && (before[9 - lengths[i]] & 0x38) == 0x10)
            return true;
    return before[3] == 0xe8;
}

#elif defined(__aarch64__)

enum { PF_FP = 29, PF_RA = 30, PF_SP = 31, PF_REGISTERS = 32, PF_HAS_LINK_REGISTER = true };

/* mov x8, #139; svc #0 */
#define PF_SIGRETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"
#define PF_SIGNAL_CONTEXT sizeof(siginfo_t)
#define PF_CONTEXT_PC offsetof(ucontext_t, uc_mcontext.pc)

#define PF_CAPTURE_CONTEXT(context)                                                                \
    __asm__ volatile("adr x9, .; str x9, %0; mov x9, sp; str x9, %1; str x29, %2"                  \
                     : "=m"((context).uc_mcontext.pc), "=m"((context).uc_mcontext.sp),             \
                       "=m"((context).uc_mcontext.regs[PF_FP])                                     \
                     :                                                                             \
                     : "x9")

/* The kernel saves sp right after x30. */
static inline size_t pf_context_offset(unsigned number) {
    return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

/* Drops a pointer-authentication code. */
static inline uintptr_t pf_code_address(uintptr_t address) {
    return address & ((1UL << 48) - 1);
}

static inline long pf_context_result(const ucontext_t *context) {
    return (long)context->uc_mcontext.regs[0];
}

/* Whether the eight bytes before an address end in bl or blr. */
static inline bool pf_ends_in_call(const unsigned char before[8]) {
    return (before[7] & 0xfc) == 0x94 || ((before[7] & 0xfe) == 0xd6 && before[6] == 0x3f);
}

#else
#error "PerFlow's runtime supports x86-64 and aarch64."
#endif

struct pf_registers {
    uintptr_t value[PF_REGISTERS];
    uint32_t known; /* a bit for each */
};
