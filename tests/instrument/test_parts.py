"""The planner's parsers and arithmetic, against definitions that are slow and plain."""

import struct

import capstone
from hypothesis import given, settings
from hypothesis import strategies as st

from perflow.analysis.regions import Region, longest
from perflow.instrument.arm.decode import address_in, signed
from perflow.instrument.binary import ElfSection
from perflow.instrument.frames import Reader
from perflow.instrument.loops import natural_loops
from perflow.instrument.stubs import Stubs
from perflow.instrument.x86.decode import disassemble, displacement
from perflow.instrument.x86.relocate import Writer, can_move

quickly = settings(max_examples=60)


def reader_of(content):
    return Reader(ElfSection("", 0x1000, content, False), 0)


@quickly
@given(st.integers(-(2**63), 2**63 - 1))
def test_leb128(number):
    groups, rest = [], number
    while not -64 <= rest < 64:
        groups.append(rest & 0x7F | 0x80)
        rest >>= 7
    reader = reader_of(bytes([*groups, rest & 0x7F, 0xFF]))
    assert (reader.leb(signed=True), reader.offset) == (number, len(groups) + 1)


@quickly
@given(st.integers(-(2**31), 2**31 - 1).filter(bool))
def test_a_relative_pointer_counts_from_its_own_place(distance):
    assert reader_of(struct.pack("<i", distance)).pointer(0x1B) == 0x1000 + distance


def reachable(graph, start, without=None):
    found = {start} - {without}
    while more := {to for node in found for to in graph[node]} - found - {without}:
        found |= more
    return found


@settings(max_examples=150)
@given(st.lists(st.lists(st.integers(0, 6), max_size=3, unique=True), min_size=7, max_size=7))
def test_natural_loops(edges):
    graph, wanted = dict(enumerate(edges)), {}
    live = reachable(graph, 0)
    for header in live:
        dominated = live - reachable(graph, 0, without=header)
        if latches := {node for node in dominated if header in graph[node]}:
            body = {node for node in live if latches & reachable(graph, node, without=header)}
            wanted[header] = body | {header}, latches
    found = natural_loops(graph, 0)
    assert {header: (body, set(back)) for header, (body, back) in found.items()} == wanted


# Each is the bytes before and after the distance.
RELATIVE = [
    (b"\x48\x8d\x05", b""),  # lea
    (b"\x80\x3d", b"\x05"),  # cmpb with an immediate
    (b"\x66\xc7\x05", b"\x05\x05"),
    (b"\xc7\x05", b"\x05\x05\x05\x05"),
    (b"\x62\xf1\xfd\x58\x59\x05", b""),  # vmulpd, with a broadcast
]


@quickly
@given(st.sampled_from(RELATIVE), st.integers(-(2**30), 2**30), st.integers(0, 2**29))
def test_a_moved_instruction_keeps_its_operand(form, distance, address):
    content = form[0] + struct.pack("<i", distance) + form[1]
    if not can_move(content, None):  # its immediate could be taken for the distance
        assert distance & 0xFF == 5
        return
    writer = Writer(Stubs(0))
    start = len(writer.code)
    writer.instruction(address, content, None, [])
    ((_, size, _, operands),) = disassemble(bytes(writer.code[start:]), start)
    assert start + size + displacement(operands) == address + len(content) + distance
    assert writer.code[start:].endswith(form[1])


@quickly
@given(st.sampled_from([0x10, 0x30, 0x90, 0xF0, 0x18, 0x58]), st.integers(0, 2**24 - 1))
def test_aarch64_addresses_are_capstones(opcode, rest):
    word, address = opcode << 24 | rest, 1 << 33 | 0xABC
    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    ((_, _, _, operands),) = decoder.disasm_lite(struct.pack("<I", word), address)
    assert address_in(word, address) == int(operands.rpartition("#")[2], 0)
    assert signed(rest << 8, 8, 24) == int.from_bytes(rest.to_bytes(3), signed=True)


def test_a_page_keeps_the_longest_regions_as_a_tree():
    sums = {"a": 9, "ab": 5, "abc": 1, "abd": 0.5, "ae": 4, "aef": 4, "u": None}
    regions = [Region([*path], 1, s, *[None] * 6, 0) for path, s in sums.items()]
    assert ["".join(each.path) for each in longest(regions, 3)] == ["a", "ab", "ae"]
