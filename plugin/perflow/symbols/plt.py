"""Names the stubs through which a binary calls other binaries' functions."""

import struct
from functools import cached_property

import numpy as np

from perflow.symbols.elf import SYMBOL, Elf
from perflow.symbols.names import demangle

_RELOCATION = np.dtype([("slot", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_SECTIONS = (".plt", ".plt.sec", ".plt.got")
_LONGEST_STUB = 24
_JUMP, _JUMP_BYTES = b"\xff\x25", 6  # jmp *slot(%rip)
_ENDBR = b"\xf3\x0f\x1e\xfa"


def _x86_slot(code: bytes, base: int, offset: int, size: int) -> int | None:
    start = offset // size * size
    jump = code.find(_JUMP, start, start + size - _JUMP_BYTES + len(_JUMP))
    if jump < 0:
        return None
    return (
        base + jump + _JUMP_BYTES + int.from_bytes(code[jump + 2 : jump + 6], "little", signed=True)
    )


def _arm_slot(code: bytes, base: int, offset: int) -> int | None:
    """A stub starts with adrp x16 and ldr x17."""
    for start in range(offset // 4 * 4, max(-1, offset - _LONGEST_STUB), -4):
        adrp, ldr = struct.unpack("<II", code[start : start + 8].ljust(8, b"\0"))
        if adrp & 0x9F00001F == 0x90000010 and ldr & 0xFFC003FF == 0xF9400211:
            pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3
            pages -= (pages & 1 << 20) << 1
            return int(((base + start) & -4096) + (pages << 12) + (ldr >> 10 & 0xFFF) * 8)
    return None


class Stubs:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._sections = [
            (name, base, elf.section(name)) for name in _SECTIONS if (base := elf.address_of(name))
        ]

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, bytes]:
        raw = self._elf.section(".rela.plt") + self._elf.section(".rela.dyn")
        symbols = self._elf.section(".dynsym")
        return (
            np.frombuffer(raw, _RELOCATION, len(raw) // _RELOCATION.itemsize),
            np.frombuffer(symbols, SYMBOL, len(symbols) // SYMBOL.itemsize),
            self._elf.section(".dynstr"),
        )

    def _callee(self, slot: int) -> str:
        relocations, symbols, names = self._tables
        for number in relocations["symbol"][relocations["slot"] == slot % 2**64].tolist():
            if 0 < number < len(symbols):
                start = int(symbols["name"][number])
                return names[start : names.find(b"\0", start)].decode(errors="replace")
        return ""

    def name_at(self, address: int) -> str | None:
        """Such as write@plt. One whose callee has no name, as the loader's own, is [plt]."""
        for name, base, code in self._sections:
            if 0 <= (offset := address - base) < len(code):
                size = 8 if name == ".plt.got" and not code.startswith(_ENDBR) else 16
                slot = _arm_slot(code, base, offset) or _x86_slot(code, base, offset, size)
                callee = self._callee(slot) if slot else ""
                return f"{demangle(callee)}@plt" if callee else "[plt]"
        return None
