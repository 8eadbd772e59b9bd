/* x86-64 functions that no compiler writes. main adds up their results, and exits with the sum. */
.macro function name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
/* The constant reads as returns, with room for jumps. */
function holds_data
    lea 1f(%rip), %rax
    movzbl 8(%rax), %eax
    sub $0xc3 - 1, %eax
    ret
1:  .byte 0x48, 0x89, 0xc0, 0x48, 0x89, 0xc0, 0x89, 0xc0, 0xc3
end holds_data

function holds_more
    movzbl 1f + 1(%rip), %eax
    ret
1:  .byte 0xb0, 2, 0xc3
end holds_more

/* The next function begins at once. */
function one_byte
    ret
end one_byte

function jumps_inside
    jmp 1f + 1
1:  .byte 0xb9 /* the opcode of a mov, whose operand is the next two instructions */
    push $4
    pop %rax
    ret
    ret
end jumps_inside

function calls_inside
    call 1f
1:  pop %rax
    mov $8, %eax
    ret
end calls_inside

function is_unknown
    mov $16, %eax
    ret
    .byte 0x06
end is_unknown

function jumps_anywhere
    lea jumps_anywhere(%rip), %rax
    mov $1f - jumps_anywhere, %ecx
    add %rcx, %rax
    jmp *%rax
    xor %eax, %eax
1:  mov $32, %eax
    ret
end jumps_anywhere

/* Its loop begins at its first byte, and is no call. */
function loops_to_entry
    dec %edi
    jnz loops_to_entry
    mov $64, %eax
    ret
end loops_to_entry

/* It returns two flags, which a probe must leave alone. */
function returns_flags
    mov $0x7fffffff, %eax
    add $1, %eax
    stc
    ret
end returns_flags

/* It returns 0 if a call leaves every register as it was, as a compiler may count on. */
function keeps_registers
    mov $77, %eax
    .irp register, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov %rax, %\register
    .endr
    call does_nothing
    sub $77, %rax
    .irp register, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    sub $77, %\register
    or %\register, %rax
    .endr
    ret
end keeps_registers

function does_nothing
    .nops 8
    ret
end does_nothing

function main
    push %rbx
    .cfi_adjust_cfa_offset 8
    call one_byte
    call returns_flags
    mov $0, %ebx
    jno 1f
    jnc 1f
    mov $128, %ebx
1:
    .irp name, holds_data, holds_more, jumps_inside, calls_inside, is_unknown, jumps_anywhere, \
        loops_to_entry, keeps_registers, keeps_registers
    mov $9, %edi
    call \name
    add %eax, %ebx
    .endr
    mov %ebx, %eax
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
end main

    .section .note.GNU-stack, "", @progbits
