"""Names the frames of Python, R and Java, from a spool's table of their functions."""

import re
from dataclasses import dataclass, replace

import numpy as np

from perflow.collect import python_names
from perflow.collect.python_lines import LineTable
from perflow.collect.spool import Spool
from perflow.model.scripts import GARBAGE, R_SCRIPT, NamedFrame
from perflow.model.spool_layout import CONSTANTS, RECORDS, names_of

LANGUAGES = names_of("LANGUAGE_")
_ENCODINGS = {CONSTANTS["UTF8"]: "utf-8", 1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
# A hidden class, such as a lambda's, has a number and an address that differ in each run.
_HIDDEN_CLASS = re.compile(r"(\$\d+)?[+/](0x[0-9a-f]+|\d+)$")


@dataclass(frozen=True)
class _Code:
    frame: NamedFrame
    lines: LineTable | None = None


def _python_code(name: str, file: str, lines: bytes, first_line: int, minor: int) -> _Code:
    if name == GARBAGE:
        return _Code(NamedFrame("python", "python", name))
    function = python_names.function_of(name, file, first_line, minor)
    frame = NamedFrame("python", python_names.module_of(file), function, file, first_line)
    return _Code(frame, LineTable(lines, first_line, minor))


def _java_frame(method: str, holder: str) -> NamedFrame:
    qualified = _HIDDEN_CLASS.sub("", holder).replace("/", ".")
    package = qualified.rpartition(".")[0] or f"{qualified.partition('$')[0]}.java"
    return NamedFrame("java", package, f"{qualified}.{method}")


class ScriptFrames:
    def __init__(self, spool: Spool) -> None:
        self._table = spool.bytes_of("CODES")
        self._codes: dict[int, _Code | None] = {}

    def _read(self, start: int) -> _Code | None:
        record = RECORDS["code"]
        if start + record.itemsize > len(self._table):
            return None
        code = np.frombuffer(self._table, record, 1, start)[0]
        parts, start = [], start + record.itemsize
        for part in ("name", "file", "lines"):
            parts.append(self._table[start : (start := start + int(code[f"{part}_bytes"]))])
        name, file = (
            raw.decode(_ENCODINGS.get(int(code[width]), "utf-8"), "replace")
            for raw, width in zip(parts, ("name_width", "file_width"), strict=False)
        )
        language = LANGUAGES.get(int(code["language"]))
        if not name or start > len(self._table):
            return None
        if language == "python":
            return _python_code(name, file, parts[2], int(code["first_line"]), int(code["version"]))
        if language == "r":
            return _Code(NamedFrame(language, file or R_SCRIPT, name))
        return _Code(_java_frame(name, file)) if language else None

    def at(self, address: int) -> NamedFrame | None:
        """Of a frame in PF_SCRIPT_MODULE."""
        place, offset = divmod(address, 1 << CONSTANTS["INSTRUCTION_BITS"])
        if place not in self._codes:
            self._codes[place] = self._read(place * CONSTANTS["CODE_UNIT"])
        if not (code := self._codes[place]):
            return None
        line = code.lines.line_at(offset) if code.lines else None
        return replace(code.frame, line=line) if line else code.frame
