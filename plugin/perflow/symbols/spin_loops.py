"""Recognises a loop that only waits for another thread, by its instructions.

Such a loop is short, calls nothing and computes nothing. Either it has the machine's hint for
spinning, such as `pause`, or it reads memory and each pass is the same as the last, so that only
another thread's write can end it.
"""

import re
from collections import deque

from perflow.symbols.instructions import Instruction, MachineCode

_LONGEST_LOOP = 20  # instructions, without padding
_MOST_VISITED = 96


def _next_addresses(code: MachineCode, instruction: Instruction) -> list[int]:
    """There is none after an instruction that a spin loop would not have."""
    machine = code.machine
    if (target := code.target_of(instruction)) is not None:
        return [target] if instruction.matches(machine.jump) else [target, instruction.end]
    if instruction.matches(machine.store) and not re.search(machine.stack, instruction.text):
        return []
    allowed = machine.waiting, machine.padding, machine.spin_hint
    return [instruction.end] if any(map(instruction.matches, allowed)) else []


def _shortest_loop(code: MachineCode, address: int) -> list[Instruction]:
    """From the address back to itself, or nothing."""
    trails: deque[tuple[int, list[Instruction]]] = deque([(address, [])])
    visited: set[int] = set()
    while trails and len(visited) < _MOST_VISITED:
        at, trail = trails.popleft()
        if at == address and visited:
            return trail
        if at not in visited and len(trail) < _LONGEST_LOOP and (instruction := code.at(at)):
            visited.add(at)
            longer = trail if instruction.matches(code.machine.padding) else [*trail, instruction]
            trails += [(following, longer) for following in _next_addresses(code, instruction)]
    return []


def _makes_progress(code: MachineCode, loop: list[Instruction]) -> bool:
    """Whether a pass leaves anything for the next, as a counter or a pointer into a list does."""
    if any(each.matches(f"{code.machine.store}|{code.machine.exchange}") for each in loop):
        return True
    # For each register: those whose values, at the start of a pass, it was computed from.
    sources: dict[str, set[str]] = {}
    for instruction in loop:
        read, written = code.registers_of(instruction)
        origins = {origin for name in read for origin in sources.get(name, {name})}
        sources |= dict.fromkeys(written, origins)
    # A register settles once all that it is computed from have.
    while settled := [name for name, origins in sources.items() if not origins & sources.keys()]:
        for name in settled:
            del sources[name]
    return bool(sources)


def is_in_spin_loop(code: MachineCode, address: int) -> bool:
    loop = _shortest_loop(code, address)
    if any(instruction.matches(code.machine.spin_hint) for instruction in loop):
        return True
    # With more tests than reads, it is a way through some other loop that is never taken.
    reads = sum("[" in each.text and not each.matches("lea ") for each in loop)
    tests = sum(each.matches(code.machine.branch) for each in loop)
    return 0 < tests <= reads and not _makes_progress(code, loop)
