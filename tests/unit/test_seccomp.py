"""The runtime's judgement of a seccomp filter is never better than what the filter can do."""

import ctypes
import operator
import platform
import struct
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.apps import ROOT

ALLOWS, FAILS_IT, MAY_KILL = range(3)
ARCHITECTURE = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}[platform.machine()]
# Classic BPF's opcodes, and the offsets in struct seccomp_data.
LOAD, AND, JUMP, RETURN = 0x20, 0x54, 0x05, 0x06
TESTS = {0x15: operator.eq, 0x25: operator.gt, 0x35: operator.ge, 0x45: operator.and_}
NUMBER_AT, ARCHITECTURE_AT, ARGUMENT_AT = 0, 4, 16
ACTIONS = {
    0x7FFF0000: ALLOWS,
    0x7FFC0000: ALLOWS,  # and logs it
    0x00050001: FAILS_IT,
    0x00050000: MAY_KILL,  # it returns success without making the call
    0x00030000: MAY_KILL,  # SIGSYS
    0x80000000: MAY_KILL,
    0: MAY_KILL,
}
SMALL = range(4)


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    library = tmp_path_factory.mktemp("filter") / "filter.so"
    (source,) = ROOT.glob("runtime/**/filter.c")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", f"-I{ROOT}/runtime", source, "-o", library], check=True
    )
    function = ctypes.CDLL(library).pf_filter_judge

    def judge(program, number):
        code = b"".join(struct.pack("HBBI", *instruction) for instruction in program)
        return function(code, len(program), number)

    return judge


def run(program, number, argument):
    data = {NUMBER_AT: number, ARCHITECTURE_AT: ARCHITECTURE, ARGUMENT_AT: argument}
    at = accumulator = 0
    while True:
        opcode, if_true, if_false, constant = program[at]
        at += 1
        if opcode == RETURN:
            return ACTIONS[constant]
        if opcode == LOAD:
            accumulator = data[constant]
        elif opcode == AND:
            accumulator &= constant
        elif opcode == JUMP:
            at += constant
        else:
            at += if_true if TESTS[opcode](accumulator, constant) else if_false


@st.composite
def programs(draw, *, reads_arguments):
    offsets = [NUMBER_AT, ARCHITECTURE_AT] + ([ARGUMENT_AT] if reads_arguments else [])
    constants, zero = st.sampled_from([*SMALL, ARCHITECTURE]), st.just(0)
    returns = st.tuples(st.just(RETURN), zero, zero, st.sampled_from(list(ACTIONS)))
    program = [draw(returns) for _ in range(3)]
    for _ in range(draw(st.integers(0, 10))):  # from the end, so that each jump stays inside
        forward = st.integers(0, len(program) - 1)
        choices = [
            st.tuples(st.sampled_from(list(TESTS)), forward, forward, constants),
            st.tuples(st.just(LOAD), zero, zero, st.sampled_from(offsets)),
            st.tuples(st.just(JUMP), zero, zero, forward),
        ]
        if reads_arguments:
            choices.append(st.tuples(st.just(AND), zero, zero, constants))
        program.insert(0, draw(st.one_of(choices)))
    return [(LOAD, 0, 0, NUMBER_AT), *program]


@given(program=programs(reads_arguments=True), number=st.sampled_from(SMALL))
def test_no_argument_gives_a_worse_outcome_than_the_judgement(judge, program, number):
    assert judge(program, number) >= max(run(program, number, each) for each in SMALL)


@given(program=programs(reads_arguments=False), number=st.sampled_from(SMALL))
def test_the_judgement_is_exact_for_a_filter_of_call_numbers(judge, program, number):
    assert judge(program, number) == run(program, number, 0)
