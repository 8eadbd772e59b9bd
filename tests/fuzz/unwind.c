/* The input is a function's call-frame instructions, behind its .eh_frame_hdr, CIE and FDE. */
#include "base/memory.h"
#include "unwind/cfi.h"
#include "unwind/expression.h"

#include <string.h>

enum { ROOM = 4096 };

static bool read_memory(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    (void)space;
    return pf_copy(to, from, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unsigned char table[ROOM] __attribute__((aligned(ROOM)));
    static struct pf_window window;
    static struct pf_cfi cfi;
    memset(table, 0, sizeof table);
    memcpy(table, data, size < ROOM ? size : ROOM);
    static struct pf_address_space space = {.read = read_memory};
    pf_window_open(&window, &space);
    struct pf_fde fde;
    const uintptr_t address = (uintptr_t)table + ROOM + 100;
    if (!pf_fde_find(&window, (uintptr_t)table, address, &fde) || !pf_cfi_run(&cfi, &fde, address))
        return 0;
    struct pf_registers registers;
    memset(&registers, 0x7f, sizeof registers);
    uintptr_t value = (uintptr_t)table;
    if (cfi.row.cfa_expression)
        pf_evaluate(&window, cfi.row.cfa_expression, &registers, &value);
    for (unsigned number = 0; number < PF_REGISTERS; number++)
        if (cfi.row.how[number] >= PF_AT_EXPRESSION)
            pf_evaluate(&window, (uintptr_t)cfi.row.operand[number], &registers, &value);
    return 0;
}
