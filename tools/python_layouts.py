"""Prints runtime/interpreters/python_layouts.def, from the headers of each Python that it is given.

python tools/python_layouts.py PYTHON... > runtime/interpreters/python_layouts.def
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

_HEADER = "/* Written by tools/python_layouts.py. The rows hold for x86-64 and aarch64. */"
_FIRST_FREE_THREADED = 13


def layout_of(python: str | Path, *options: str) -> dict[str, int]:
    """The members of struct pf_python_layout that this version has."""
    asks = [python, "-c", "import sysconfig; print(sysconfig.get_path('include'))"]
    include = subprocess.check_output(asks, text=True).strip()
    folders = [f"-I{include}{below}" for below in ("", "/internal", "/internal/mimalloc")]
    source = Path(__file__).with_name("python_offsets.c")
    assembly = subprocess.check_output(["cc", "-S", "-O1", "-o", "-", *folders, *options, source])
    return {name: int(n) for name, n in re.findall(r"@ (\w+) (\d+)", assembly.decode())}


def row_of(layout: dict[str, int]) -> str:
    members = ", ".join(f".{name}={value}" for name, value in layout.items())
    return textwrap.fill(f"{{{members}}},", 100, subsequent_indent=" ")


if __name__ == "__main__":
    print(_HEADER)
    for given in sys.argv[1:]:
        print(row_of(usual := layout_of(given)))
        if usual["minor"] >= _FIRST_FREE_THREADED:  # both builds have the same headers
            print(row_of(layout_of(given, "-DPy_GIL_DISABLED")))
