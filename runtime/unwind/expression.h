/* The DWARF expressions that appear in unwind tables: DWARF 5, section 2.5. */
#pragma once

#include "unwind/cursor.h"
#include "unwind/machine.h"

/*
 * Evaluates the length-prefixed expression at `address`. `value` is pushed first, and gets the
 * result.
 */
bool pf_evaluate(struct pf_window *window, uintptr_t address, const struct pf_registers *registers,
                 uintptr_t *value);
