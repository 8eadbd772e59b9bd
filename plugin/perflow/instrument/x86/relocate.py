"""Writes x86-64 stubs: probes, and instructions as they must be in their new place."""

import struct
from functools import lru_cache

from perflow.instrument.code import Flow, Transfer
from perflow.instrument.stubs import COVER, EXIT, POINTER_BYTES, REL32, RESUME, Probe, Stubs
from perflow.instrument.x86.decode import disassemble, displacement

JMP, CALL, NOP = b"\xe9", b"\xe8", b"\x90"
_RED_ZONE, _WORD = 128, 8
_PREFIXES = b"\x2e\x3e\xf2"  # hints, and bnd
# The kernel or the processor takes note of where these are.
_FIXED = ("endbr64", "syscall", "sysenter", "int", "int1", "int3", "lcall")


def rel32(distance: int) -> bytes:
    return struct.pack("<I", distance & 0xFFFFFFFF)


def condition_of(content: bytes) -> int | None:
    """None unless it is a jcc: jrcxz, loop and xbegin have no opposite."""
    opcode = content.lstrip(_PREFIXES)
    if len(opcode) == 2 and opcode[0] & 0xF0 == 0x70:
        return opcode[0] & 0x0F
    if len(opcode) == 6 and opcode[0] == 0x0F and opcode[1] & 0xF0 == 0x80:
        return opcode[1] & 0x0F
    return None


def has_rel32(content: bytes) -> bool:
    """Of a direct jump or branch."""
    return (len(content), content[:1]) == (5, JMP) or (
        len(content) == 6 and condition_of(content) is not None
    )


@lru_cache(maxsize=1 << 14)
def relative_field(content: bytes) -> int | None:
    """Where an instruction has its distance to an operand: 0 if it has none; None if unsure."""
    ((_, _, mnemonic, operands),) = disassemble(content, 0)
    if mnemonic in _FIXED or "eip" in operands:
        return None
    if (distance := displacement(operands)) is None:
        return 0
    # It follows a ModRM byte of this form, and only an immediate follows it.
    places = [len(content) - 4 - immediate for immediate in (0, 1, 2, 4)]
    found = [
        place
        for place in places
        if place > 1 and content[place - 1] & 0xC7 == 5 and content[place:][:4] == rel32(distance)
    ]
    return found[0] if len(found) == 1 else None


def is_plain_call(content: bytes, transfer: Transfer) -> bool:
    """Direct or through a slot, so that its target depends on no register."""
    return transfer.flow is Flow.CALL and (
        content[:-4] in (CALL, b"\x67\xe8", b"\xff\x15", b"\xf2\xe8")
    )


def can_move(content: bytes, transfer: Transfer | None) -> bool:
    if transfer and transfer.flow in (Flow.CALL, Flow.TRAP):
        return is_plain_call(content, transfer)
    if transfer and transfer.target is not None:
        return transfer.flow is Flow.JUMP or condition_of(content) is not None
    return relative_field(content) is not None


class Writer:
    """For one function. A jump to an address that has a label goes to that label."""

    def __init__(self, stubs: Stubs) -> None:
        self.stubs, self.code = stubs, stubs.code
        self.labels: dict[int, int] = {}
        self._jumps: list[tuple[int, int]] = []

    def _refer(self, opcode: bytes, address: int, rest: bytes = b"") -> None:
        self.code += opcode
        self.stubs.fixups.append((len(self.code), REL32))
        self.code += rel32(address - (len(self.code) + 4 + len(rest))) + rest

    def _refer_to_own(self, opcode: bytes, offset: int) -> None:
        self.code += opcode + rel32(offset - (len(self.code) + len(opcode) + 4))

    def jump(self, target: int, opcode: bytes = JMP) -> None:
        self.code += opcode + bytes(4)
        self._jumps.append((len(self.code), target))

    def finish(self) -> None:
        for end, target in self._jumps:
            if target not in self.labels:
                self.stubs.fixups.append((end - 4, REL32))
            self.code[end - 4 : end] = rel32(self.labels.get(target, target) - end)

    def _call_thunk(self, probe: Probe) -> None:
        self._refer_to_own(b"\xff\x15", POINTER_BYTES * probe.action)
        if probe.action not in (EXIT, RESUME):
            self.code += b"\x0f\x1f\x80" + rel32(probe.number)  # nop

    def probes(self, probes: list[Probe], address: int, pushed: int = 0) -> None:
        self.stubs.stand_for(address, pushed)
        if not probes:
            return
        self.code += b"\x48\x8d\x64\x24\x80"  # lea -128(%rsp), %rsp
        for probe in probes:
            self.stubs.stand_for(address, pushed + _RED_ZONE)
            if probe.action != COVER:
                self._call_thunk(probe)
                continue
            self.code += b"\x51"  # push %rcx
            self.stubs.stand_for(address, pushed + _RED_ZONE + _WORD)
            self._refer_to_own(b"\x0f\xb6\x0d", self.stubs.flag_of(probe))  # movzbl to %ecx
            self.code += b"\xe3\x0d"  # jrcxz, which leaves the flags alone
            self._call_thunk(probe)
            self.code += b"\x59"  # pop %rcx
            self.stubs.stand_for(address, pushed + _RED_ZONE)
        self.code += b"\x48\x8d\xa4\x24\x80\0\0\0"  # lea 128(%rsp), %rsp
        self.stubs.stand_for(address, pushed)

    def finish_call(self, address: int, transfer: Transfer, probes: list[Probe]) -> None:
        """Its own return address is on the stack, so that exceptions find their handlers."""
        self.probes(probes, address, _WORD)
        if transfer.target is not None:
            self._refer(JMP, transfer.target)
        else:
            self._refer(b"\xff\x25", transfer.slot or 0)

    def _push_return_address(self, address: int, transfer: Transfer) -> None:
        for pushed in (_WORD, 2 * _WORD):
            self.code += b"\x50"  # push %rax
            self.stubs.stand_for(address, pushed)
        self._refer(b"\x48\x8d\x05", transfer.end)  # lea to %rax
        self.code += b"\x48\x89\x44\x24\x08\x58"  # mov %rax, 8(%rsp); pop %rax

    def _branch(self, address: int, condition: int, target: int, probes: list[Probe]) -> None:
        if not probes:
            self.jump(target, bytes([0x0F, 0x80 | condition]))
            return
        self.code += bytes([0x0F, 0x80 | condition ^ 1]) + bytes(4)
        after = len(self.code)
        self.probes(probes, address)
        self.jump(target)
        self.code[after - 4 : after] = rel32(len(self.code) - after)

    def instruction(
        self, address: int, content: bytes, transfer: Transfer | None, taken: list[Probe]
    ) -> None:
        if transfer and transfer.flow is Flow.CALL:
            self._push_return_address(address, transfer)
            self.finish_call(address, transfer, taken)
        elif transfer and transfer.flow is Flow.BRANCH:
            self._branch(address, condition_of(content) or 0, transfer.target or 0, taken)
        else:
            self.probes(taken, address)
            if transfer and transfer.target is not None:
                self.jump(transfer.target)
            elif place := relative_field(content):
                (distance,) = struct.unpack_from("<i", content, place)
                operand = address + len(content) + distance
                self._refer(content[:place], operand, content[place + 4 :])
            else:
                self.code += content
