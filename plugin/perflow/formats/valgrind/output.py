"""The results that one of Valgrind's files holds for one process."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field

from perflow.formats.named_stacks import Frame
from perflow.store.schema import Row

_FRAME = re.compile(r"0x[0-9A-Fa-f]+: (.*)")


@dataclass
class Output:
    """`rows` are those of node tables, less their process. A site's frames are outermost first."""

    command: list[str] = field(default_factory=list)
    pid: int | None = None
    peak_bytes: int | None = None
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    sites: list[tuple[list[Frame], Row]] = field(default_factory=list)

    @property
    def program(self) -> str:
        return os.path.basename(self.command[0]) if self.command else "?"

    def frame(self, text: str) -> Frame:
        """From `0x4005: f (f.c:12)` or `0x4005: f (in /lib/libf.so)`."""
        if not (match := _FRAME.fullmatch(text)):
            return Frame("[small sites]", "[unknown]")
        name, opened, place = match[1].removesuffix(")").rpartition(" (")
        name = (name if opened else match[1]).replace("???", "[unknown]")
        file, _, line = place.rpartition(":")
        if opened and line.isdecimal() and len(line) < 10:
            return Frame(name, self.program, file, int(line))
        return Frame(name, place.removeprefix("in ") if place.startswith("in ") else "[unknown]")


def is_valgrind_s(frame: Frame) -> bool:
    return "vgpreload_" in frame.module or frame.file == "vg_replace_malloc.c"
