/* See thunks.h. A stub pushes x16 and x30, and calls a thunk with the probe's number in w16. */
#ifdef __aarch64__

#define PUSHED 16
#define FRAME 176

.macro begin name, frame
    .globl \name
    .hidden \name
    .type \name, %function
    .p2align 4
\name:
    .cfi_startproc
    hint #34 /* bti c */
    stp x29, x30, [sp, #-\frame]!
    .cfi_def_cfa_offset \frame
    .cfi_offset x29, -\frame
    .cfi_offset x30, 8 - \frame
    mov x29, sp
    .cfi_def_cfa_register x29
.endm

.macro end name, frame
    ldp x29, x30, [sp], #\frame
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.macro general operation
    \operation x0, x1, [sp, #16]
    \operation x2, x3, [sp, #32]
    \operation x4, x5, [sp, #48]
    \operation x6, x7, [sp, #64]
    \operation x8, x9, [sp, #80]
    \operation x10, x11, [sp, #96]
    \operation x12, x13, [sp, #112]
    \operation x14, x15, [sp, #128]
    \operation x17, x18, [sp, #144]
.endm

.macro thunk action
    begin pf_\action\()_thunk, FRAME
    general stp
    mrs x0, nzcv
    str x0, [sp, #160]
    add x0, sp, #FRAME + PUSHED
    mov w1, w16
    bl pf_probe_\action
    ldr x0, [sp, #160]
    msr nzcv, x0
    general ldp
    end pf_\action\()_thunk, FRAME
.endm

    .text
    thunk enter
    thunk exit
    thunk resume
    thunk iterate
    thunk cover

#define PREDICATES 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define VECTORS PREDICATES, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

.macro fixed operation
    .irp n, VECTORS
    \operation q\n, [sp, #16 * \n]
    .endr
.endm

/* A predicate is an eighth of a vector, so 17 of them fit in the room of three. */
.macro scalable operation
    .irp n, VECTORS
    \operation z\n, [sp, #3 + \n, mul vl]
    .endr
    .irp n, PREDICATES
    \operation p\n, [sp, #\n, mul vl]
    .endr
.endm

    .arch_extension sve
    begin pf_with_vectors_saved, 32
    mrs x2, fpsr
    str x2, [x29, #16]
    mov x2, x0
    mov x0, x1
    adrp x3, pf_vector_state
    ldr x3, [x3, #:lo12:pf_vector_state]
    cbz x3, 1f

    addvl sp, sp, #-32
    addvl sp, sp, #-3
    scalable str
    rdffr p0.b
    str p0, [sp, #16, mul vl]
    blr x2
    ldr p0, [sp, #16, mul vl]
    wrffr p0.b
    scalable ldr
    b 2f

1:  sub sp, sp, #32 * 16
    fixed str
    blr x2
    fixed ldr

2:  ldr x2, [x29, #16]
    msr fpsr, x2
    mov sp, x29
    end pf_with_vectors_saved, 32
#endif

    .section .note.GNU-stack, "", %progbits
