/*
 * See thunks.h. A stub steps over the red zone and calls a thunk. The instruction that this returns
 * to is a nop, whose displacement is the probe's number.
 */
#ifdef __x86_64__
#include <cet.h>

#define RED_ZONE 128
#define SAVED (4 * 8)
/* x87, SSE, AVX and the three parts of AVX-512 */
#define COMPONENTS 0xe7
#define LEGACY_BYTES 512

.macro save registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro restore registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

.macro begin name
    .globl \name
    .hidden \name
    .type \name, @function
    .p2align 4
\name:
    .cfi_startproc
    _CET_ENDBR
.endm

.macro end name
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

/* lahf and seto take a tenth of the time of pushf and popf. */
.macro thunk action, is_numbered
    begin pf_\action\()_thunk
    save rax
    lahf
    seto %al
    save rax, rsi, rdi
    lea SAVED + 8 + RED_ZONE(%rsp), %rdi
    .if \is_numbered
    mov SAVED(%rsp), %rsi
    mov 3(%rsi), %esi
    .endif
    call pf_probe_\action
    restore rdi, rsi, rax
    add $0x7f, %al
    sahf
    restore rax
    end pf_\action\()_thunk
.endm

    .text
    thunk enter, 1
    thunk exit, 0
    thunk resume, 0
    thunk iterate, 1
    thunk cover, 1

    begin pf_with_vectors_saved
    save rbp
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdi, %r11
    mov %rsi, %rdi
    mov pf_vector_state(%rip), %rax
    test %rax, %rax
    jz 1f

    sub %rax, %rsp
    and $-64, %rsp
    xor %edx, %edx
    /* xrstor faults on a header whose reserved part is not zero, and xsave leaves that alone. */
    .irp word, 0, 1, 2, 3, 4, 5, 6, 7
    mov %rdx, LEGACY_BYTES + 8 * \word(%rsp)
    .endr
    mov $COMPONENTS, %eax
    xsave64 (%rsp)
    call *%r11
    xor %edx, %edx
    mov $COMPONENTS, %eax
    xrstor64 (%rsp)
    jmp 2f

1:  sub $LEGACY_BYTES, %rsp
    and $-16, %rsp
    fxsave64 (%rsp)
    call *%r11
    fxrstor64 (%rsp)

2:  leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    end pf_with_vectors_saved
#endif

    .section .note.GNU-stack, "", %progbits
