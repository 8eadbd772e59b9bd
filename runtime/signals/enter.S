/*
 * pf_enter_handler(number, info, context, handler, mask, return_address); see altstack.h. It moves
 * to the signal's frame first and opens the mask afterwards, so that no other handler starts on the
 * stack that it leaves. Any register may be used: the frame has all of the program's.
 * Runs in a signal handler.
 */
#include <sys/syscall.h>

#define SET_MASK 2

    .text
    .globl pf_enter_handler
    .hidden pf_enter_handler
    .type pf_enter_handler, %function
    .p2align 4
pf_enter_handler:
    .cfi_startproc
#ifdef __x86_64__
    lea -8(%rdx), %rsp /* at the frame's return address, as on entry to any function */
    mov %rdi, %r12
    mov %rsi, %r13
    mov %rdx, %r14
    mov %rcx, %r15
    mov %r8, -8(%rsp)
    mov $SET_MASK, %edi
    lea -8(%rsp), %rsi
    xor %edx, %edx
    mov $8, %r10d
    mov $SYS_rt_sigprocmask, %eax
    syscall
    mov %r12, %rdi
    mov %r13, %rsi
    mov %r14, %rdx
    jmp *%r15
#else
    mov x30, x5
    mov sp, x1 /* the frame starts with the siginfo */
    ldr x29, [x2, #184 + 29 * 8] /* the interrupted frame pointer, in uc_mcontext.regs */
    mov x19, x0
    mov x20, x2
    mov x16, x3
    str x4, [sp, #-16]!
    .cfi_def_cfa_offset 16
    mov x0, #SET_MASK
    mov x1, sp
    mov x2, #0
    mov x3, #8
    mov x8, #SYS_rt_sigprocmask
    svc #0
    add sp, sp, #16
    .cfi_def_cfa_offset 0
    mov x0, x19
    mov x1, sp
    mov x2, x20
    br x16
#endif
    .cfi_endproc
    .size pf_enter_handler, . - pf_enter_handler

    .section .note.GNU-stack, "", %progbits
