"""Decodes a binary's instructions, and tells their kinds on x86-64 and aarch64."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from perflow.symbols.elf import Elf

_LONGEST_INSTRUCTION = 15
_FLAGS = {"nzcv", "rflags"}


@dataclass(frozen=True)
class Machine:
    """Patterns for an instruction's text, as Capstone prints it."""

    capstone: tuple[str, str]  # the names of its architecture and mode
    system_call: bytes  # its encoding
    jump: str  # goes on only at its target
    branch: str  # goes on there, or at the next instruction
    call: str
    spin_hint: str  # tells the CPU that the thread is waiting
    padding: str
    waiting: str  # all else that a loop needs to watch a word, count its tries or take a lock
    store: str  # of those, what writes to memory
    exchange: str  # and what does so atomically, as to take a lock
    stack: str  # an operand in the function's own frame
    frame_slot: str  # a variable there, as unoptimized code addresses it
    argument_store: str  # saves a register that holds the first argument
    plain_prologue: bytes  # how an unoptimized function starts


_TARGET = r"#?(?P<target>0x[0-9a-f]+|\d+)$"
X86 = Machine(
    capstone=("CS_ARCH_X86", "CS_MODE_64"),
    system_call=b"\x0f\x05",
    jump=rf"jmp {_TARGET}",
    branch=rf"j(?!mp)\w+ {_TARGET}",
    call=r"call ",
    spin_hint=r"(pause|[ut]pause|umwait|mwaitx)\b",
    padding=r"(nop|[lms]fence)\b",
    waiting=r"(lock )?(mov(zx|sx|sxd|abs)?|cmp|test|bt|and|or|xor|add|sub|inc|dec|lea|sh[lr]|sar"
    r"|cdqe|set\w+|cmov\w+|rdtscp?|xchg|cmpxchg|umonitor|monitorx)\b",
    store=r"(?!cmp|test|bt |xchg|lock cmpxchg)(lock )?\w+ \w+ ptr ",
    exchange=r"xchg|(lock )?cmpxchg",
    stack=r"\[r[sb]p\b",
    frame_slot=r"\[rbp - \w+\]",
    argument_store=r"mov\w* .*, ([re]di|xmm0)$",
    plain_prologue=rb"(\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5",  # endbr64; push rbp; mov rbp, rsp
)
ARM = Machine(
    capstone=("CS_ARCH_ARM64", "CS_MODE_ARM"),
    system_call=b"\x01\x00\x00\xd4",
    jump=rf"b {_TARGET}",
    branch=rf"(b\.\w+|[ct]bn?z .*,) {_TARGET}",
    call=r"blr? ",
    spin_hint=r"(yield|wfe|isb)\b",
    padding=r"(nop|dmb|dsb|sevl)\b",
    waiting=r"(ld(u?r|a[px]?r|xr)s?[bhw]?|st(u?r|l?xr)[bh]?|cas\w*|swp\w*|mov[kz]?|c?cm[pn]|tst"
    r"|ands?|orr|eor|adds?|subs?|adrp?|ls[lr]|[su]xt[bhw]|cset|csel|mrs) [wx]",
    store=r"stu?r[bh]? ",
    exchange=r"stl?xr|cas|swp",
    stack=r"\[(sp|x29)\b",
    frame_slot=r"\[(sp|x29)(, #-?\w+)?\](?![!,])",
    argument_store=r"stu?r [wxsd]0,",
    # paciasp or bti; then sub sp, sp, #N or stp x29, x30, [sp, #-N]!
    plain_prologue=rb"(.[\x23\x24]\x03\xd5)?(\xff..\xd1|\xfd[\x7b\xfb].\xa9)",
)
_MACHINES = {62: X86, 183: ARM}  # by ELF's number for each


@dataclass(frozen=True)
class Instruction:
    address: int
    end: int
    text: str

    def matches(self, pattern: str) -> bool:
        return bool(re.match(pattern, self.text))


@cache
def decoder_for(machine: Machine, *, has_details: bool = False) -> Any:
    import capstone  # it takes as long as symbolizing a small run, so only when it is needed

    decoder = capstone.Cs(*(getattr(capstone, name) for name in machine.capstone))
    decoder.detail = has_details
    return decoder


def _whole_register(name: str) -> str:
    """One name for all of a register's widths: a for rax, eax and al; 3 for x3 and w3."""
    if match := re.fullmatch(r"[rwx](\d+)[bwd]?|[re]?([abcd])[xlh]|[re]?(si|di|bp|sp)l?", name):
        return match[1] or match[2] or match[3]
    return name


class MachineCode:
    def __init__(self, binary: Elf, machine: Machine) -> None:
        self.binary, self.machine = binary, machine
        self._known: dict[int, Instruction | None] = {}

    @classmethod
    def of(cls, binary: Elf | None) -> "MachineCode | None":
        machine = _MACHINES.get(binary.machine_number) if binary else None
        return cls(binary, machine) if binary and machine else None

    def decode(self, addresses: range, most: int = 0) -> Iterator[Instruction]:
        code = self.binary.read_at(addresses.start, len(addresses))
        found = decoder_for(self.machine).disasm_lite(code, addresses.start, most) if code else ()
        for address, size, mnemonic, operands in found:
            yield Instruction(address, address + size, f"{mnemonic} {operands}")

    def at(self, address: int) -> Instruction | None:
        if address not in self._known:
            addresses = range(address, address + _LONGEST_INSTRUCTION)
            self._known[address] = next(self.decode(addresses, 1), None)
        return self._known[address]

    def is_at_system_call(self, address: int) -> bool:
        """A thread in one has the address after it, or its own if the call is to be restarted."""
        call = self.machine.system_call
        around = self.binary.read_at(address - len(call), 2 * len(call))
        return around.startswith(call) or around.endswith(call)

    def target_of(self, instruction: Instruction) -> int | None:
        """Of a jump or a branch."""
        patterns = self.machine.jump, self.machine.branch
        matches = (re.match(pattern, instruction.text) for pattern in patterns)
        return next((int(match["target"], 0) for match in matches if match), None)

    def registers_of(self, instruction: Instruction) -> tuple[set[str], set[str]]:
        """Those that it reads, and those that it writes."""
        code = self.binary.read_at(instruction.address, instruction.end - instruction.address)
        decoded = next(
            decoder_for(self.machine, has_details=True).disasm(code, instruction.address)
        )
        read, written = (
            {_whole_register(decoded.reg_name(number)) for number in numbers}
            for numbers in decoded.regs_access()
        )
        if instruction.matches(r"(c?cm[pn]|tst) "):  # Capstone has aarch64's write their operand
            return read | written - _FLAGS, written & _FLAGS
        return set() if instruction.matches(r"p?xor\w* (\w+), \1$") else read, written
