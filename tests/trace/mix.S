/* A program whose every instruction is known: tests/trace/test_code_tools.py has the counts. */
    .intel_syntax noprefix
    .bss
buffer:
    .zero 256
    .text
    .globl _start
    .type _start, @function
_start:
    mov r12d, 1000
1:  call step
    test r12b, 3
    jz 2f
    add r13, 1
2:  dec r12d
    jnz 1b
    lea rdi, [rip + buffer]
    mov ecx, 200
    rep stosb
    mov eax, 231
    mov edi, 5
    syscall
    .size _start, . - _start

    .type step, @function
step:
    movsd xmm0, [rip + buffer]
    addsd xmm0, xmm1
    mulps xmm2, xmm3
    vaddpd ymm4, ymm5, ymm6
    paddd xmm7, xmm7
    ret
    .size step, . - step
    .section .note.GNU-stack, "", @progbits
