"""Lines, names and modules of scripts' functions, and the names of generated code."""

import argparse
import dataclasses
import json
import os
import struct
import subprocess
import sys
import types
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.interpreters import each_python, python
from perflow.collect.generated_code import GeneratedCode, functions_in_jitdump, functions_in_map
from perflow.collect.python_lines import LineTable
from perflow.collect.python_names import function_of, module_of
from perflow.model.scripts import is_own_script
from perflow.process.main_process import apps_of
from perflow.symbols.names import short_name

# For each function of a large module: its table, and each instruction's line by Python itself.
DUMP_TABLES = """import argparse, dis, json, sys
def codes(code):
    yield code
    for each in code.co_consts:
        yield from codes(each) if hasattr(each, "co_code") else ()
def lines(code):
    return [(start, line) for start, _, line in code.co_lines()] if hasattr(code, "co_lines") \\
        else list(dis.findlinestarts(code))
print(json.dumps([sys.version_info[1], [
    ((getattr(c, "co_linetable", None) or c.co_lnotab).hex(), c.co_firstlineno, lines(c))
    for c in codes(compile(open(argparse.__file__).read(), "", "exec"))]]))"""


@each_python
def test_lines_are_those_that_python_gives(version):
    minor, codes = json.loads(subprocess.check_output([python(version), "-c", DUMP_TABLES]))
    assert len(codes) > 100
    for table, first_line, starts in codes:
        lines = LineTable(bytes.fromhex(table), first_line, minor)
        assert [lines.line_at(offset) for offset, _ in starts] == [n or None for _, n in starts]


@given(st.binary(), st.integers(-(2**31), 2**31), st.integers(8, 15), st.integers(0, 2**24))
def test_any_table_gives_a_line_or_none(table, first_line, minor, offset):
    assert 0 < (LineTable(table, first_line, minor).line_at(offset) or 1) < 2**31


@given(st.lists(st.integers(0, 400), min_size=1, max_size=20))
def test_a_line_after_any_gaps(gaps):
    code = compile("".join("\n" * gap + "f()\n" for gap in gaps), "", "exec")
    lines = LineTable(code.co_linetable, code.co_firstlineno, sys.version_info[1])
    assert all(lines.line_at(start) == (line or None) for start, _, line in code.co_lines())


def functions_in(code):
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from functions_in(each)


@pytest.mark.parametrize("module", [argparse, dataclasses, subprocess])
def test_an_old_python_s_functions_get_the_names_that_a_new_one_gives(module):
    code = compile(Path(module.__file__).read_text(), module.__file__, "exec")
    named = [each for each in functions_in(code) if not each.co_name.startswith("<")]
    found = [function_of(c.co_name, c.co_filename, c.co_firstlineno, 8) for c in named]
    assert found == [each.co_qualname for each in named]


def test_a_file_that_was_edited_gives_no_wrong_class(tmp_path):
    (tmp_path / "a.py").write_text("class Other:\n    def different(self): pass\n")
    assert function_of("method", str(tmp_path / "a.py"), 2, 9) == "method"


@pytest.mark.parametrize(
    ("file", "module", "is_own"),
    [
        ("/home/a/env/lib/python3.12/site-packages/pandas/core/frame.py", "pandas", False),
        ("/usr/lib/python3/dist-packages/six.py", "six", False),
        ("/opt/x/lib64/python3.14t/json/decoder.py", "json", False),
        ("/e/lib/python3.9/site-packages/old-1.0-py3.9.egg/old/a.py", "old", False),
        ("<frozen importlib._bootstrap>", "importlib", False),
        ("/home/a/project/train.py", "train.py", True),
        ("/home/a/project/model/__init__.py", "model/__init__.py", True),
        ("/home/a/bin/analyze", "./analyze", True),
        ("/tmp/ipykernel_41/3029.py", "<notebook>", True),
        ("<string>", "<string>", True),
        ("<made from /home/a/secret/x.py>", "<string>", True),
    ],
)
def test_a_file_s_module(file, module, is_own):
    assert (module_of(file), is_own_script(module)) == (module, is_own)


@pytest.mark.parametrize(
    "name", ["f.<locals>.g", "<module a.b>", "a.B.<init>", "<top level>", "[<-.data.frame"]
)
def test_a_script_s_name_is_not_shortened(name):
    assert short_name(name) == name


def test_workers_have_their_script_s_name():
    commands = [
        (None, 0, 99, "bash job.sh"),
        (0, 1, 10, "python3 train.py"),
        (1, 2, 9, "python3 -c from_multiprocessing"),
        (1, 2, 9, "python3 -m joblib.externals.loky.backend.popen_loky_posix"),
        (1, 3, 9, "python3 other.py"),
        (0, 11, 12, "python3 -c print"),
        (0, 20, 30, "R --file=fit.R"),
        (None, 21, 29, "R -e parallel"),
    ]
    rows = [
        {"process_id": n, "parent_id": parent, "started_ns": start, "ended_ns": end, "host": "a"}
        | {"exe": line.split()[0], "arguments": line.split()}
        for n, (parent, start, end, line) in enumerate(commands)
    ]
    names = " ".join(app.name for app in apps_of(rows))
    assert names == "bash train.py train.py train.py other.py python3 fit.R fit.R"


@given(st.binary(), st.integers(0, 200))
def test_any_map_or_jitdump_is_read_as_far_as_it_goes(junk, cut):
    load = struct.pack("<IIQIIQQQQ", 0, 60, 0, 1, 1, 4096, 4096, 16, 0) + b"abc\0"
    whole = struct.pack("<III", 0x4A695444, 1, 12) + load
    assert list(functions_in_jitdump(whole[:cut])) == [(4096, 16, b"abc")] * (cut >= len(whole))
    assert next(functions_in_jitdump(whole + junk)) == (4096, 16, b"abc")
    assert next(functions_in_map(b"\xef\xbb\xbf0x1000 10 a b\r\n" + junk)) == (4096, 16, b"a b")


def test_a_map_is_read_only_if_it_is_the_user_s_own_and_fresh(tmp_path, monkeypatch):
    pid = os.getpid()
    path = Path(f"/tmp/perf-{pid}.map")
    try:
        path.write_text("1000 10 named\n")
        written_ns = path.stat().st_mtime_ns
        code = GeneratedCode(pid, written_ns, [])
        assert [code.name_at(at) for at in (0xFFF, 0x100F, 0x1010)] == [None, "named", None]
        assert GeneratedCode(pid, written_ns + 10**10, []).name_at(0x1000) is None
        monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
        assert GeneratedCode(pid, written_ns, []).name_at(0x1000) is None
    finally:
        path.unlink()
