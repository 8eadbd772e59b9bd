"""The tools opcodes, branches and sharing."""

import json
import platform
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.apps import compile_app, line_of, need
from perflow.trace.instruction_classes import decode

HERE = Path(__file__).parent
X86 = (28, 9, 0x40)


def analyzed(user, *words, code=0):
    need("valgrind")
    done = user.perflow("trace", "analyze", "--format=json", *words, code=code)
    return json.loads(done.stdout)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it is x86-64's assembly")
def test_a_program_in_assembly_is_counted_exactly(user):
    program = compile_app(
        HERE / "mix.S", user.folder / "mix", "-nostdlib", "-static", compiler="cc"
    )
    found = analyzed(user, "--tool=counts,opcodes,branches", "--", program, code=5)
    in_step = dict.fromkeys(("movsd", "addsd", "mulps", "vaddpd", "paddd", "ret"), 1000)
    in_start = dict.fromkeys(("call", "test", "je", "dec", "jne"), 1000)
    in_start |= {"add": 750, "mov": 4, "lea": 1, "rep stosb": 1, "syscall": 1}
    opcodes = found["opcodes"]
    assert {row["mnemonic"]: row["count"] for row in opcodes["mnemonics"]} == in_start | in_step
    assert opcodes["instructions"] == found["counts"]["instructions"] == 11_757
    assert [(row["function"], row["mnemonics"]) for row in opcodes["by_function"]] == [
        ("step", in_step),
        ("_start", in_start),
    ]
    classes = "memory", "scalar_fp_64", "vector_fp_128", "vector_fp_256", "vector_other", "branch"
    assert opcodes["by_function"][0]["classes"] == dict.fromkeys(classes, 1000)
    assert [(b["line"], b["taken"], b["not_taken"]) for b in found["branches"]["branches"]] == [
        (line_of(HERE / "mix.S", "jz 2f"), 250, 750),
        (line_of(HERE / "mix.S", "jnz 1b"), 999, 1),
    ]
    assert json.loads(user.perflow("trace", "report", "--format=json").stdout) == found
    script = analyzed(user, "--tool=opcodes", "--no-store", "--", "sh", "-c", "exec ./mix", code=5)
    assert opcodes["by_function"][0] in script["opcodes"]["by_function"]
    assert user.value("select sum(count) from trace_opcodes where function = 'step'") == 6000


@pytest.mark.parametrize("name", ["allasm", "threadsig.x64"])
@pytest.mark.parametrize("cores", [{}, {"on_cores": True, "workers": 3, "quantum": 500}])
def test_a_real_trace_is_decoded_from_its_own_encodings(traces, real, name, cores):
    found = traces.analyze(real(name), ("counts", "opcodes", "branches"), **cores)
    counts = {row.mnemonic: row.count for row in found.opcodes.mnemonics}
    assert sum(counts.values()) == found.opcodes.instructions == found.counts.instructions
    assert "unknown" not in counts
    conditional = sum(n for name, n in counts.items() if name.startswith("j") and name != "jmp")
    assert found.branches.taken + found.branches.not_taken == conditional > 0


def encoded(code, address, kind=10):
    pieces = [code[start : start + 8] for start in range(0, len(code), 8)]
    return [
        *((47, len(p), int.from_bytes(p, "little")) for p in pieces),
        (kind, len(code), address),
    ]


def test_code_that_is_written_anew_counts_as_what_it_was_each_time(traces):
    long_move, increment = bytes.fromhex("48b80102030405060708"), bytes.fromhex("48ffc0")
    records = [X86, *encoded(long_move, 64), (10, 10, 64), *encoded(increment, 64), (10, 1, 999)]
    found = traces.analyze(traces.write(records), ("opcodes",)).opcodes
    assert [(row.mnemonic, row.count) for row in found.mnemonics] == [
        ("movabs", 2), ("inc", 1), ("unknown", 1),
    ]  # fmt: skip


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["taken", "not_taken", "signal", "timestamp"]), min_size=1))
def test_a_branch_is_judged_by_the_next_instruction_unless_a_signal_came(traces, turns):
    following = {
        "taken": [(10, 1, 200)],
        "not_taken": [(10, 1, 102)],
        "signal": [(28, 0, 102), (10, 1, 900)],
        "timestamp": [(28, 2, 5), (10, 1, 102)],
    }
    records = [record for turn in turns for record in ((13, 2, 100), *following[turn])]
    (branch,) = traces.analyze(traces.write(records), ("branches",)).branches.branches
    count = Counter(turns)
    assert branch.taken == count["taken"]
    assert branch.not_taken == count["not_taken"] + count["timestamp"]


@pytest.mark.parametrize(
    ("architecture", "code", "mnemonic", "instruction_class"),
    [
        ("x86_64", "62f1fd4858c1", "vaddpd", "vector_fp_512"),
        ("x86_64", "c4e271b9c2", "vfmadd231ss", "scalar_fp_32"),
        ("x86_64", "f20f2ac0", "cvtsi2sd", "scalar_fp_64"),
        ("x86_64", "f20f5807", "addsd", "scalar_fp_64"),
        ("x86_64", "dec1", "faddp", "scalar_fp_80"),
        ("x86_64", "0f28c1", "movaps", "vector_other"),
        ("x86_64", "660fdac1", "pminub", "vector_other"),
        ("x86_64", "488d0407", "lea", "other"),
        ("x86_64", "f30fb8c0", "popcnt", "other"),
        ("x86_64", "55", "push", "memory"),
        ("x86_64", "3effe0", "notrack jmp", "branch"),
        ("x86_64", "9090", "unknown", "unknown"),
        ("aarch64", "2028621e", "fadd", "scalar_fp_64"),
        ("aarch64", "20cc224e", "fmla", "vector_fp_128"),
        ("aarch64", "20d4220e", "fadd", "vector_fp_64"),
        ("aarch64", "2000c265", "fadd", "vector_fp_scalable"),
        ("aarch64", "200040f9", "ldr", "memory"),
        ("aarch64", "41000054", "b.ne", "branch"),
        ("aarch64", "2000228a", "bic", "other"),
        (None, "90", "unknown", "unknown"),
    ],
)
def test_an_instruction_s_class(architecture, code, mnemonic, instruction_class):
    found = decode(bytes.fromhex(code), architecture)
    assert (found.mnemonic, found.instruction_class) == (mnemonic, instruction_class)


@pytest.fixture(scope="module")
def shares(tmp_path_factory):
    return compile_app(HERE / "shares.c", tmp_path_factory.mktemp("shares") / "shares")


def test_false_sharing_is_named_by_its_variable_and_line(user, shares):
    need("valgrind")
    user.perflow("trace", "record", "-oout", shares, "false")
    found = analyzed(user, "--tool=sharing", "out")
    (line,) = found["sharing"]["lines"]
    assert (line["kind"], line["variables"], line["threads"]) == ("false", ["counters"], 3)
    assert (line["false_accesses"], line["true_accesses"]) == (3 * 2 * 2000, 0)
    (source,) = found["sharing"]["by_source"]
    assert source["line"] == line_of(HERE / "shares.c", "side by side")
    assert json.loads(user.perflow("trace", "report", "--format=json").stdout) == found
    assert "alignas(64)" in user.perflow("trace", "report").stdout
    assert user.sql("select distinct variable_offset, last_byte from trace_sharing order by 1") == [
        (0, 7), (8, 15), (16, 23),
    ]  # fmt: skip


def test_true_sharing_is_told_apart(user, shares):
    (line,) = analyzed(user, "--tool=sharing", "--", shares, "true")["sharing"]["lines"]
    assert (line["kind"], line["variables"], line["false_accesses"]) == ("true", ["total"], 0)


@pytest.mark.parametrize("mode", ["padded", "in_turn"])
def test_the_healthy_twins_show_none(user, shares, mode):
    assert analyzed(user, "--tool=sharing", "--", shares, mode)["sharing"]["lines"] == []


ACCESS = st.tuples(st.sampled_from([0, 1]), st.sampled_from([1, 8, 32]), st.integers(4096, 4200))


@settings(max_examples=25, deadline=None)
@given(ACCESS, ACCESS)
def test_two_accesses_share_truly_where_their_bytes_meet(traces, one, two):
    folder = traces.write([(10, 1, 1), one] * 100, [(10, 1, 2), two] * 100)
    bytes_of = [set(range(address, address + size)) for _, size, address in (one, two)]
    lines_of = [{byte // 64 * 64 for byte in each} for each in bytes_of]
    truly = {byte // 64 * 64 for byte in bytes_of[0] & bytes_of[1]}
    shared = lines_of[0] & lines_of[1] if one[0] or two[0] else ()
    found = traces.analyze(folder, ("sharing",)).sharing.lines
    assert {line.cache_line: line.kind for line in found} == {
        line: "true" if line in truly else "false" for line in shared
    }
