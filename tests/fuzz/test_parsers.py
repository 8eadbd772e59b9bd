"""libFuzzer on the C parsers, under ASan and UBSan: briefly and seeded, or by scripts/fuzz."""

import glob
import os
import re
import struct
import subprocess

import pytest

from harness.apps import ROOT, need

GRAMMAR = ["base/text.c", *(f"grammar/{name}.c" for name in ("config", "events", "spec"))]
UNWINDER = [
    "base/memory.c",
    *(f"unwind/{name}.c" for name in ("cfi", "cursor", "expression", "fde", "window")),
]
OBSERVER = [
    *(
        f"../observer/{p.name}"
        for p in ROOT.glob("observer/*.c")
        if p.stem not in ("main", "start", "binaries")
    ),
    *(
        f"{p.parent.name}/{p.name}"
        for each in ("interpreters", "spool", "unwind")
        for p in ROOT.glob(f"runtime/{each}/*.c")
    ),
    *(
        f"base/{name}.c"
        for name in ("clock", "environment", "libc", "maps", "memory", "objects", "text")
    ),
    *("grammar/events.c", "grammar/perf_events.c", "grammar/processor.c", "sampling/plan.c"),
]


def unwind_table(instructions, start=4096):
    """For one function of 200 bytes, which starts that far after the table."""
    common = struct.pack("<IB3s", 0, 1, b"zR") + bytes([1, 0x78, 16, 1, 0x1B, 0x0C, 7, 8, 0x90, 1])
    entry_at = 20 + 4 + len(common)
    entry = struct.pack("<IiIB", entry_at + 4 - 20, start - entry_at - 8, 200, 0) + instructions
    index = struct.pack("<4BiIii", 1, 0x1B, 0x03, 0x3B, 16, 1, start, entry_at)
    return index + b"".join(struct.pack("<I", len(part)) + part for part in (common, entry))


def small_binary(*, has_index):
    """Its code is 4,096 bytes in. Without an index, its table is found by its sections."""
    table = unwind_table(bytes.fromhex("410e108602430d06"), 4096 - 512)
    start = 0 if has_index else 20
    segments = [(1, 5, 0, 0, 0, 8192, 8192, 4096), (2, 6, 800, 800, 0, 64, 64, 8)]
    segments += [(0x6474E550, 4, 512, 512, 0, 20, 20, 4)] if has_index else []
    header = b"\x7fELF\x02\x01\x01".ljust(16, b"\0")
    header += struct.pack(
        "<HHIQQQIHHHHHH", 3, 62, 1, 0, 64, 320, 0, 64, 56, len(segments), 64, 2, 1
    )
    header += b"".join(struct.pack("<IIQQQQQQ", *segment) for segment in segments)
    sections = [
        (0, 1, 2, 512 + start, 512 + start, len(table) - start, 0, 0, 4, 0),
        (0, 3, 0, 0, 480, 10, 0, 0, 1, 0),
    ]
    header = header.ljust(320, b"\0") + b"".join(
        struct.pack("<IIQQQQIIQQ", *each) for each in sections
    )
    return (header.ljust(480, b"\0") + b".eh_frame").ljust(512, b"\0") + table


def config_lines():
    text = (ROOT / "site-config/perflow.conf").read_text()
    return [line.encode() for line in re.findall(r"(?m)^# (\w+ =.*)", text)]


# Each one's sources, its first inputs, and the least that a run must come to cover.
TARGETS = {
    "spec": (GRAMMAR, [b"cycles,PAPI_L1_DCM,r01c2,native=A:B,heap=exact,tag=x,unwind=fp\n99"], 150),
    "config": (
        GRAMMAR,
        [*config_lines(), b"\xef\xbb\xbfpython='/a' #\r\nexclude_programs=!b a*"],
        200,
    ),
    "unwind": (
        UNWINDER,
        [
            unwind_table(bytes.fromhex(code))
            for code in ("410e108602430d060a0b", "0f0b7708803f1a3b2a332422061006027600")
        ],
        150,
    ),
    "interpreters": (
        [source for source in OBSERVER if not source.startswith("../")],
        [bytes([n, 7, 7, 129, 7, 160 + n]) for n in range(12)] + [b"\x07", bytes(range(256))],
        350,
    ),
    "observer": (
        OBSERVER,
        [
            *(small_binary(has_index=has_index) for has_index in (True, False)),
            b"7 (a) b) S 1 7 7 0 -1 64 " + b"5 " * 43,
            b"7f00-7f80 r-xp 00001000 08:01 77    /lib/a.so",
            b"202 0x1 0x80 0x2 0x0 0x0 0x0 0x7ffd 0x7f00",
        ],
        500,
    ),
}


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_parser(tmp_path, pytestconfig, name):
    if not glob.glob("/usr/lib/llvm-19/lib/clang/*/lib/*/libclang_rt.fuzzer*"):
        pytest.skip("libclang-rt-19-dev is not installed")
    sources, inputs, coverage = TARGETS[name]
    flags = ["-O1", "-g", "-D_GNU_SOURCE", "-fsanitize=fuzzer,address,undefined"]
    flags += [
        "-fno-sanitize-recover=all",
        f"-I{ROOT}/runtime",
        f"-I{ROOT}/observer",
        ROOT / f"tests/fuzz/{name}.c",
    ]
    sources = [ROOT / "runtime" / source for source in sources]
    subprocess.run([need("clang-19"), *flags, *sources, "-o", tmp_path / name], check=True)
    (tmp_path / "inputs").mkdir()
    for number, content in enumerate(inputs):
        (tmp_path / f"inputs/{number}").write_bytes(content)
    seconds = pytestconfig.getoption("fuzz_seconds")
    effort = (
        [f"-max_total_time={seconds}"]
        if seconds
        else ["-seed=1", f"-runs={3000 if name in ('observer', 'interpreters') else 10000}"]
    )
    result = subprocess.run(
        [tmp_path / name, *effort, "-timeout=10", "-max_len=6000", "inputs"],
        cwd=tmp_path,
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} if name == "observer" else None,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, f"the input is in {tmp_path}\n{result.stderr[-5000:]}"
    last = result.stderr[result.stderr.rindex("DONE") - 12 :]
    print(last)
    assert int(re.search(r"cov: (\d+)", last)[1]) >= coverage
