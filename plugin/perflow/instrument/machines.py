"""The decoder and the patcher for each instruction set."""

from collections.abc import Callable
from dataclasses import dataclass

from perflow.instrument.arm import decode as arm
from perflow.instrument.arm.patcher import ArmPatcher
from perflow.instrument.binary import ARM, X86, ElfImage, ElfSection
from perflow.instrument.code import Code, Piece
from perflow.instrument.stubs import Patcher, Stubs
from perflow.instrument.x86 import decode as x86
from perflow.instrument.x86.patcher import X86Patcher


@dataclass(frozen=True)
class Machine:
    decode: Callable[[ElfImage, Piece], None]
    import_stubs: Callable[[ElfSection], dict[int, int]]
    patcher: Callable[[ElfImage, Code, Stubs], Patcher]
    reach: int  # of a direct jump, less a margin
    # Only where a patch covers several instructions must every way into a function be known.
    is_padding: Callable[[bytes], bool] | None = None
    # Whether code holds a load whose reservation a probe would break, so that it never ends.
    is_atomic: Callable[[bytes], bool] = lambda content: False


MACHINES = {
    X86: Machine(x86.decode, x86.import_stubs, X86Patcher, 2047 << 20, is_padding=x86.is_padding),
    ARM: Machine(arm.decode, arm.import_stubs, ArmPatcher, 127 << 20, is_atomic=arm.is_atomic),
}
