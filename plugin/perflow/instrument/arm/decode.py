"""Finds where aarch64 instructions lead. Few kinds depend on their place, so masks tell them."""

import itertools
import struct

from perflow.instrument.binary import ElfImage, ElfSection
from perflow.instrument.code import Flow, Piece, Transfer

NOP, BTI_C, PACIASP, PACIBSP = 0xD503201F, 0xD503245F, 0xD503233F, 0xD503237F
_LOOK_BACK = 8


def words_of(content: bytes) -> list[int]:
    return list(struct.unpack_from(f"<{len(content) // 4}I", content))


def signed(word: int, low: int, bits: int) -> int:
    return ((word >> low & (1 << bits) - 1) ^ 1 << bits - 1) - (1 << bits - 1)


def condition_bits(word: int) -> int | None:
    """The width of a conditional branch's distance, which starts at bit 5."""
    if word & 0xFF000000 == 0x54000000 or word & 0x7E000000 == 0x34000000:  # b.cond; cbz, cbnz
        return 19
    return 14 if word & 0x7E000000 == 0x36000000 else None  # tbz, tbnz


def is_literal_load(word: int) -> bool:
    return word & 0x3B000000 == 0x18000000


def is_atomic(content: bytes) -> bool:
    return any(word & 0x3FC00000 == 0x08400000 for word in words_of(content))  # ldxr and its kin


def address_in(word: int, address: int) -> int | None:
    """What an adr or adrp gives, or a load of a literal reads."""
    if is_literal_load(word):
        return address + 4 * signed(word, 5, 19)
    if word & 0x1F000000 != 0x10000000:
        return None
    distance = signed(word, 5, 19) << 2 | word >> 29 & 3
    return (address & ~0xFFF) + (distance << 12) if word >> 31 else address + distance


def _is_sum(register: int, before: list[int]) -> bool:
    for word in reversed(before):
        if word & 0x1C000000 == 0x14000000:  # the group of branches
            break
        if word & 31 == register:
            return word & 0xFF000000 == 0x8B000000  # add, of two registers
    return False


def _transfer(words: list[int], place: int, address: int) -> Transfer | None:
    word, end = words[place], address + 4
    if word & 0x7C000000 == 0x14000000:
        return Transfer(
            Flow.CALL if word >> 31 else Flow.JUMP, end, address + 4 * signed(word, 0, 26)
        )
    if bits := condition_bits(word):
        return Transfer(Flow.BRANCH, end, address + 4 * signed(word, 5, bits))
    if word & 0xFE9F0000 == 0xD61F0000:  # br, blr and ret, with or without authentication
        flow = [Flow.JUMP, Flow.CALL, Flow.RETURN, Flow.TRAP][word >> 21 & 3]
        before = words[max(0, place - _LOOK_BACK) : place]
        is_switch = flow is Flow.JUMP and _is_sum(word >> 5 & 31, before)
        return Transfer(Flow.SWITCH if is_switch else flow, end, may_be_goto=True)
    is_trap = word >> 16 == 0 or word & 0xFFE0001F == 0xD4200000  # udf; brk
    return Transfer(Flow.TRAP, end) if is_trap else None


def decode(binary: ElfImage, piece: Piece) -> None:
    start, end = piece.frame.start, piece.frame.end
    words = words_of(binary.at(start, end - start))
    piece.starts = list(range(start, start + 4 * len(words), 4))
    if start % 4 or end % 4:
        piece.problem = "it is not aligned"
    for place, (address, word) in enumerate(zip(piece.starts, words, strict=True)):
        if word == NOP:
            piece.fillers.add(address)
        elif transfer := _transfer(words, place, address):
            piece.transfers[address] = transfer
        elif is_literal_load(word) and (address_in(word, address) or 0) in piece:
            piece.problem = "it has data among its instructions"


def import_stubs(section: ElfSection) -> dict[int, int]:
    """For each stub of a PLT, the slot that it jumps through: adrp x16, then ldr x17."""
    words, found = words_of(section.content), {}
    for place, (word, load) in enumerate(itertools.pairwise(words)):
        if word & 0x9F00001F == 0x90000010 and load & 0xFFC003FF == 0xF9400211:
            address = section.address + 4 * place
            first = address - 4 * (place > 0 and words[place - 1] == BTI_C)
            found[first] = (address_in(word, address) or 0) + 8 * (load >> 10 & 0xFFF)
    return found
