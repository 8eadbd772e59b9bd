"""Finds the instructions of x86-64 code, and where they lead."""

import re
from collections.abc import Iterator
from functools import cache

import capstone

from perflow.instrument.binary import ElfImage, ElfSection
from perflow.instrument.code import Flow, Piece, Transfer

Instruction = tuple[int, int, str, str]  # its address, size, mnemonic and operands

ENDBR = b"\xf3\x0f\x1e\xfa"
RELATIVE = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
_NUMBER = re.compile(r"0x[0-9a-f]{5,}")
_IMPORT = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)", re.DOTALL)
_FAR = re.compile(rb"(?=(?:[\xe8\xe9]|\x0f[\x80-\x8f])(....))", re.DOTALL)
_LOOK_BACK = 16


@cache
def _decoder() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


def disassemble(content: bytes, address: int) -> list[Instruction]:
    """Up to the first that is unknown."""
    return list(_decoder().disasm_lite(content, address))


def displacement(operands: str) -> int | None:
    """Of an operand that is relative to the next instruction."""
    match = RELATIVE.search(operands)
    return int((match[1] or "") + (match[2] or "0"), 0) if match else None


@cache
def _flow_of(mnemonic: str) -> Flow | None:
    name = mnemonic.rpartition(" ")[2]  # after bnd, notrack or repz
    if name in ("ud0", "ud1", "ud2", "hlt", "ljmp") or name.startswith(("retf", "iret", "sysret")):
        return Flow.TRAP
    if name in ("call", "jmp", "ret"):
        return {"call": Flow.CALL, "jmp": Flow.JUMP, "ret": Flow.RETURN}[name]
    return Flow.BRANCH if name.startswith(("j", "loop", "xbegin")) else None


def _is_sum(register: str, before: list[Instruction]) -> bool:
    for _, _, mnemonic, operands in reversed(before):
        if _flow_of(mnemonic):
            break
        if operands.startswith(f"{register}, "):
            return mnemonic == "add" or (mnemonic == "lea" and " + r" in operands)
    return False


def _transfer(flow: Flow, instructions: list[Instruction], place: int) -> Transfer:
    address, size, _, operands = instructions[place]
    end = address + size
    if flow in (Flow.RETURN, Flow.TRAP):
        return Transfer(flow, end)
    if operands[0].isdigit():
        return Transfer(flow, end, int(operands, 0))
    if (distance := displacement(operands)) is not None:
        return Transfer(flow, end, slot=end + distance)
    if flow is Flow.JUMP and _is_sum(operands, instructions[max(0, place - _LOOK_BACK) : place]):
        return Transfer(Flow.SWITCH, end)
    return Transfer(
        flow, end, may_be_goto="[" not in operands or " + r" in operands or "*" in operands
    )


def _may_lead_to(binary: ElfImage, start: int, end: int) -> Iterator[int]:
    """For code that cannot be read: the targets of all that look like far jumps and calls."""
    for match in _FAR.finditer(binary.at(start, end - start)):
        target = start + match.end(1) + int.from_bytes(match[1], "little", signed=True)
        if target in binary.span:
            yield target


def decode(binary: ElfImage, piece: Piece) -> None:
    start, end = piece.frame.start, piece.frame.end
    instructions = disassemble(binary.at(start, end - start), start)
    piece.starts = [instruction[0] for instruction in instructions]
    for place, (address, size, mnemonic, operands) in enumerate(instructions):
        if flow := _flow_of(mnemonic):
            piece.transfers[address] = transfer = _transfer(flow, instructions, place)
            if transfer.target is not None:
                continue
        elif mnemonic in ("nop", "int3"):
            piece.fillers.add(address)
        if "rip" in operands:
            piece.references.add(address + size + (displacement(operands) or 0))
        if binary.is_fixed and "0x" in operands:
            piece.references.update(int(number, 16) for number in _NUMBER.findall(operands))
    if (reached := sum(instructions[-1][:2]) if instructions else start) != end:
        piece.problem = f"it has an unknown instruction at {reached:#x}"
        piece.references.update(_may_lead_to(binary, reached, end))


def is_padding(content: bytes) -> bool:
    found = disassemble(content, 0)
    return sum(size for _, size, name, _ in found if name in ("nop", "int3")) == len(content)


def import_stubs(section: ElfSection) -> dict[int, int]:
    """For each stub of a PLT, the slot that it jumps through."""
    matches = (_IMPORT.match(section.content, at) for at in range(0, len(section.content), 8))
    return {
        section.address + match.start(): section.address
        + match.end()
        + int.from_bytes(match[1], "little", signed=True)
        for match in matches
        if match
    }
