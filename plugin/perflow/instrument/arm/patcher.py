"""Turns the sites of an aarch64 function into stubs and patches."""

import struct

from perflow.instrument.arm.decode import (
    BTI_C,
    PACIASP,
    PACIBSP,
    address_in,
    condition_bits,
    is_literal_load,
)
from perflow.instrument.binary import ElfImage
from perflow.instrument.code import Code, Flow, Function, Transfer
from perflow.instrument.stubs import (
    BRANCH,
    COVER,
    PAGE,
    POINTER_BYTES,
    Patch,
    Probe,
    Sites,
    Stubs,
)

_B, _BL, _ADD, _BLR, _BR = 0x14000000, 0x94000000, 0x91000000, 0xD63F0000, 0xD61F0000
_IP, _LINK, _PUSHED = 16, 30, 16
# For each kind of a literal's load into a general register, the load through a register.
_LOADS = {0x18: 0xB9400000, 0x58: 0xF9400000, 0x98: 0xB9800000}


def _branch(opcode: int, distance: int) -> int:
    return opcode | distance >> 2 & 0x3FFFFFF


def _adrp(register: int, target: int, place: int) -> int:
    pages = (target >> 12) - (place >> 12)
    return 0x90000000 | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5 | register


class ArmPatcher:
    def __init__(self, binary: ElfImage, code: Code, stubs: Stubs) -> None:
        self._binary, self._stubs = binary, stubs

    def edit(self, function: Function) -> "ArmEdit":
        return ArmEdit(self._binary, function, self._stubs)


class ArmEdit:
    def __init__(self, binary: ElfImage, function: Function, stubs: Stubs) -> None:
        self._binary, self._function, self._stubs = binary, function, stubs
        self._code = stubs.code
        # With branch protection, an indirect call must still find these.
        is_guard = self._word(function.start) in (BTI_C, PACIASP, PACIBSP)
        self._entry = function.start + 4 * is_guard
        self._loops_to_entry = function.sources.get(self._entry, [])
        self._after_entry: int | None = None

    def _word(self, address: int) -> int:
        return int.from_bytes(self._binary.at(address, 4), "little")

    def claim_entry(self) -> bool:
        transfer = self._function.transfers.get(self._entry)
        return self.claim(self._entry) and not (transfer and transfer.flow is Flow.CALL)

    def claim(self, address: int) -> bool:
        word, transfer = self._word(address), self._function.transfers.get(address)
        if address not in self._function or (transfer and transfer.flow is Flow.TRAP):
            return False
        if transfer and transfer.flow is Flow.CALL and transfer.target is None:
            # It becomes a br, which a guarded function takes only through x16 or x17.
            return word & 0xFFFFFFDF == _BLR | _IP << 5
        return not is_literal_load(word) or (word >> 24 in _LOADS and word & 31 != 31)

    def forget_claims(self) -> None:
        """No site takes room from another."""

    def _add(self, *words: int) -> None:
        self._code += struct.pack(f"<{len(words)}I", *words)

    def _jump(self, target: int, *, is_call: bool = False) -> None:
        if target == self._entry and self._after_entry is not None and not is_call:
            self._add(_branch(_B, self._after_entry - len(self._code)))
        else:
            self._stubs.fixups.append((len(self._code), BRANCH))
            self._add(_branch(_B, target - len(self._code)))

    def _probe(self, probe: Probe) -> None:
        if probe.action == COVER:
            flag = self._stubs.flag_of(probe)
            self._add(_adrp(_IP, flag, len(self._code)))
            self._add(0x39400210 | (flag & 0xFFF) << 10, 0x340000D0)  # ldrb w16; cbz over the rest
        low, high = probe.number & 0xFFFF, probe.number >> 16
        self._add(0x52800010 | low << 5, 0x72A00010 | high << 5)  # movz and movk, to w16
        self._add(_adrp(_LINK, 0, len(self._code)))
        self._add(0xF94003DE | POINTER_BYTES * probe.action // 8 << 10, _BLR | _LINK << 5)

    def _probes(self, probes: list[Probe], address: int) -> None:
        self._stubs.stand_for(address)
        if probes:
            self._add(0xA9BF7BF0)  # stp x16, x30, [sp, #-16]!
            self._stubs.stand_for(address, _PUSHED, POINTER_BYTES)
            for probe in probes:
                self._probe(probe)
            self._add(0xA8C17BF0)  # ldp x16, x30, [sp], #16
            self._stubs.stand_for(address)

    def _write_plain(self, address: int, word: int) -> None:
        if (target := address_in(word, address)) is None:
            self._add(word)
            return
        register = word & 31
        self._stubs.fixups.append((len(self._code), PAGE))
        self._add(_adrp(register, target, len(self._code)))
        if target & 0xFFF and register != 31:
            self._add(_ADD | (target & 0xFFF) << 10 | register << 5 | register)
        if is_literal_load(word):
            self._add(_LOADS[word >> 24] | register << 5 | register)

    def _write_transfer(self, address: int, transfer: Transfer, taken: list[Probe]) -> None:
        word = self._word(address)
        if bits := condition_bits(word):
            self._add(word & ~((1 << bits) - 1 << 5) | 2 << 5)
            self._jump(transfer.end)
        self._probes(taken, address)
        if transfer.target is not None:
            self._jump(transfer.target, is_call=transfer.flow is Flow.CALL)
        else:
            self._add(word - _BLR + _BR if transfer.flow is Flow.CALL else word)

    def write(self, sites: Sites) -> None:
        # A loop that starts at the entry must not pass its probe, which would count as a call.
        entries = [self._entry, *self._loops_to_entry] if sites.entry else []
        for address in dict.fromkeys([*entries, *sites.before, *sites.taken]):
            transfer = self._function.transfers.get(address)
            opcode = _BL if transfer and transfer.flow is Flow.CALL else _B
            patch = struct.pack("<I", _branch(opcode, len(self._code) - address))
            self._stubs.patches.append(Patch(address, patch, BRANCH))
            if address == self._entry:
                self._probes(sites.entry, address)
                self._after_entry = len(self._code) if opcode == _B else None
            self._probes(sites.before.get(address, []), address)
            if transfer:
                self._write_transfer(address, transfer, sites.taken.get(address, []))
            else:
                self._write_plain(address, self._word(address))
                self._stubs.stand_for(address + 4)
                self._jump(address + 4)
