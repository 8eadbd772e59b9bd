/*
 * An IFUNC resolver for each entry of the runtime's symbol table, 16 bytes apart. The loader tells a
 * resolver nothing of the symbol, so each passes its own index to pf_weak_resolve. See
 * optional_symbols.c.
 */
    .text
    .globl pf_weak_resolvers
    .hidden pf_weak_resolvers
    .type pf_weak_resolvers, %function
    .p2align 4
pf_weak_resolvers:
    .cfi_startproc
    .set index, 0
    .rept 1024
#ifdef __x86_64__
    mov $index, %edi
    jmp pf_weak_resolve
#else
    hint #34 /* bti c */
    mov w0, #index
    b pf_weak_resolve
#endif
    .p2align 4
    .set index, index + 1
    .endr
    .cfi_endproc
    .size pf_weak_resolvers, . - pf_weak_resolvers

    .section .note.GNU-stack, "", %progbits
