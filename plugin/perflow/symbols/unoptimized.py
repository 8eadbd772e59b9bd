"""Recognises a function that was compiled without optimization, by its instructions.

Such code keeps each variable in its frame, and loads it again for each use, even just after the
last. That holds for GCC and Clang in any language, and needs no debug information.
"""

import math
import re
from statistics import fmean

from perflow.symbols.instructions import Instruction, MachineCode

_MOST_BYTES = 8192
_LONG = 80  # instructions
# The least part of its instructions that load a variable again. An optimizer leaves as many only
# for a volatile variable, or in a long function that runs out of registers.
_RELOADING, _RELOADING_IF_LONG = 0.08, 0.12
_PROLOGUE = 12  # instructions
_ALIGNMENT = r"nop \w"  # of a loop, which only an optimizer asks for
_NOT_VARIABLES = {"sp", "bp", "fp", "29", "rip", "xzr", "wzr"}


def _reloads(code: MachineCode, body: list[Instruction]) -> int:
    count = 0
    used: set[str] = set()
    for instruction in body:
        if instruction.matches(code.machine.call):
            used.clear()
        elif slot := re.search(code.machine.frame_slot, instruction.text):
            count += slot[0] in used and not instruction.matches(code.machine.store)
            used.add(slot[0])
    return count


def _inherited_registers(code: MachineCode, block: list[Instruction]) -> dict[str, Instruction]:
    """Those that are read before they are written, up to a branch, with the first to read each."""
    inherited: dict[str, Instruction] = {}
    known = set(_NOT_VARIABLES)
    for instruction in block[:_PROLOGUE]:
        if code.target_of(instruction) is not None or instruction.matches(code.machine.call):
            break
        read, written = code.registers_of(instruction)
        inherited |= dict.fromkeys(read - known, instruction)
        known |= read | written
    return inherited


def _stores_argument(code: MachineCode, body: list[Instruction]) -> bool:
    """Whether the first thing that it does with its first argument is to put it in its frame."""
    return any(
        use.matches(code.machine.argument_store) and re.search(code.machine.frame_slot, use.text)
        for use in _inherited_registers(code, body).values()
    )


def _registers_kept(code: MachineCode, body: list[Instruction]) -> float:
    """How many its loops start with, on average. Without a loop, nothing shows that it has few."""
    targets = ((code.target_of(each), each.address) for each in body)
    heads = {target for target, source in targets if target is not None and target < source}
    starts = [place for place, each in enumerate(body) if each.address in heads]
    return fmean([len(_inherited_registers(code, body[start:])) for start in starts] or [math.inf])


def is_unoptimized(code: MachineCode, function: range) -> bool:
    if not re.match(code.machine.plain_prologue, code.binary.read_at(function.start, 8), re.DOTALL):
        return False
    body = list(code.decode(function[:_MOST_BYTES]))
    if any(each.matches(_ALIGNMENT) for each in body):
        return False
    is_long = len(body) >= _LONG
    if _reloads(code, body) < (_RELOADING_IF_LONG if is_long else _RELOADING) * len(body):
        return False
    # Even unoptimized, gfortran keeps a loop's limit in a register.
    return _stores_argument(code, body) or _registers_kept(code, body) <= (1 if is_long else 0)
