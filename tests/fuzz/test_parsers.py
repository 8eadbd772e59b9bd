"""libFuzzer on the C parsers, under ASan and UBSan: briefly and seeded, or by scripts/fuzz."""

import glob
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


def unwind_table(instructions):
    """For one function of 200 bytes, which starts 4,096 bytes after the table."""
    common = struct.pack("<IB3s", 0, 1, b"zR") + bytes([1, 0x78, 16, 1, 0x1B, 0x0C, 7, 8, 0x90, 1])
    entry_at = 20 + 4 + len(common)
    entry = struct.pack("<IiIB", entry_at + 4 - 20, 4096 - entry_at - 8, 200, 0) + instructions
    index = struct.pack("<4BiIii", 1, 0x1B, 0x03, 0x3B, 16, 1, 4096, entry_at)
    return index + b"".join(struct.pack("<I", len(part)) + part for part in (common, entry))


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
}


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_breaks_the_parser(tmp_path, pytestconfig, name):
    if not glob.glob("/usr/lib/llvm-19/lib/clang/*/lib/*/libclang_rt.fuzzer*"):
        pytest.skip("libclang-rt-19-dev is not installed")
    sources, inputs, coverage = TARGETS[name]
    flags = ["-O1", "-g", "-D_GNU_SOURCE", "-fsanitize=fuzzer,address,undefined"]
    flags += ["-fno-sanitize-recover=all", f"-I{ROOT}/runtime", ROOT / f"tests/fuzz/{name}.c"]
    sources = [ROOT / "runtime" / source for source in sources]
    subprocess.run([need("clang-19"), *flags, *sources, "-o", tmp_path / name], check=True)
    (tmp_path / "inputs").mkdir()
    for number, content in enumerate(inputs):
        (tmp_path / f"inputs/{number}").write_bytes(content)
    seconds = pytestconfig.getoption("fuzz_seconds")
    effort = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=10000"]
    result = subprocess.run(
        [tmp_path / name, *effort, "-timeout=10", "-max_len=6000", "inputs"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, f"the input is in {tmp_path}\n{result.stderr[-5000:]}"
    last = result.stderr[result.stderr.rindex("DONE") - 12 :]
    print(last)
    assert int(re.search(r"cov: (\d+)", last)[1]) >= coverage
