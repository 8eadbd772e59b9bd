"""Decodes one instruction into its mnemonic and its class."""

import re
from dataclasses import dataclass
from functools import lru_cache

from perflow.symbols.instructions import ARM, X86, decoder_for

UNKNOWN = "unknown"

_X86_PREFIX = r"((lock|rep\w*|notrack|bnd|xacquire|xrelease) )*"
_X86_CONDITIONAL = re.compile(_X86_PREFIX + r"(j(?!mp)\w+|loop\w*)")
_X86_BRANCH = re.compile(_X86_PREFIX + r"(l?jmp|l?call|i?ret\w*)")
# Arithmetic, comparisons and conversions. Moves, shuffles and logic compute no number.
_X86_FLOAT = re.compile(
    r"v?(h?add|h?sub|addsub|mul|div|r?sqrt|rcp|min|max|round|rndscale|scalef|dp|cmp\w*|u?comi"
    r"|fn?m(add|sub)\w*|get(exp|mant)|reduce|range|exp2)\d*(?P<shape>[sp])(?P<type>[sdh])"
)
_X86_CONVERSION = re.compile(r"v?cvt.*?(?P<shape>[sp])(?P<type>[sdh])(2\w+)?")
_X87 = re.compile(r"fi?(add|sub|mul|div|sqrt|u?com|abs|chs|sin|cos|p\w|rndint|scale|yl2|2xm)\w*")
_X86_MOVE = re.compile(
    _X86_PREFIX + r"(v?p?(mask)?mov|k?mov|v?lddqu|v?p?(gather|scatter|broadcast)|fi?(ld|st)|xchg"
    r"|prefetch|clflush|clwb|f?x(save|rstor)|stos|lods|cmov)\w*"
)
_X86_STACK = re.compile(r"(push|pop(?!cnt)|enter|leave)\w*")
_BITS = {"h": 16, "s": 32, "d": 64}

_ARM_CONDITIONAL = re.compile(r"bc?\.\w+|[ct]bn?z")
_ARM_BRANCH = re.compile(r"bl?|(bl?r|ret)(a[ab]z?)?")
_ARM_MEMORY = re.compile(r"(ld|st|prf|cas|swp)\w*")
_ARM_FLOAT = re.compile(r"f(?!mov|csel|dup|cpy)\w+|[su]cvtf")
_ARM_VECTOR = re.compile(r"\bv\d+\.(?P<lanes>\d+)(?P<type>[bhsd])")


@dataclass(frozen=True)
class Decoded:
    mnemonic: str
    instruction_class: str
    is_conditional: bool = False


def _x86_class(mnemonic: str, operands: str) -> str:
    widths = (bits for name, bits in (("zmm", 512), ("ymm", 256), ("xmm", 128)) if name in operands)
    width = next(widths, 0)
    if _X86_CONDITIONAL.fullmatch(mnemonic) or _X86_BRANCH.fullmatch(mnemonic):
        return "branch"
    if width and (found := _X86_FLOAT.fullmatch(mnemonic) or _X86_CONVERSION.fullmatch(mnemonic)):
        is_scalar = found["shape"] == "s"
        return f"scalar_fp_{_BITS[found['type']]}" if is_scalar else f"vector_fp_{width}"
    if _X87.fullmatch(mnemonic):
        return "scalar_fp_80"
    if _X86_STACK.fullmatch(mnemonic) or (_X86_MOVE.fullmatch(mnemonic) and "[" in operands):
        return "memory"
    return "vector_other" if width else "other"


def _arm_class(mnemonic: str, operands: str) -> str:
    if _ARM_CONDITIONAL.fullmatch(mnemonic) or _ARM_BRANCH.fullmatch(mnemonic):
        return "branch"
    if _ARM_MEMORY.fullmatch(mnemonic):
        return "memory"
    is_scalable, vectors = re.search(r"\bz\d+", operands), _ARM_VECTOR.findall(operands)
    if not _ARM_FLOAT.fullmatch(mnemonic):
        return "vector_other" if is_scalable or re.search(r"\bv\d+", operands) else "other"
    if is_scalable:
        return "vector_fp_scalable"
    if vectors:
        return f"vector_fp_{max(int(lanes) * _BITS.get(kind, 8) for lanes, kind in vectors)}"
    scalar = re.search(r"\b([hsd])\d+", operands)
    return f"scalar_fp_{_BITS[scalar[1]]}" if scalar else "other"


_MACHINES = {
    "x86_64": (X86, _X86_CONDITIONAL, _x86_class),
    "aarch64": (ARM, _ARM_CONDITIONAL, _arm_class),
}


@lru_cache(maxsize=1 << 16)
def decode(encoding: bytes, architecture: str | None) -> Decoded:
    """An instruction is unknown unless it takes exactly these bytes."""
    if encoding and architecture in _MACHINES:
        machine, conditional, class_of = _MACHINES[architecture]
        for _, size, mnemonic, operands in decoder_for(machine).disasm_lite(encoding, 0, 1):
            if size == len(encoding):
                is_conditional = bool(conditional.fullmatch(mnemonic))
                return Decoded(mnemonic, class_of(mnemonic, operands), is_conditional)
    return Decoded(UNKNOWN, UNKNOWN)
