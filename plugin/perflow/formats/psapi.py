"""Memory samples as CSV: PSAPI's samples.out, and the folder that MemAxes opens."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from perflow.analysis.accesses import Access
from perflow.collect.cache_levels import PEBS_LEVELS, level_of
from perflow.formats.named_stacks import Frame, NamedFrames, TextFile
from perflow.output import written
from perflow.store.nodefile import NodeWriter
from perflow.store.schema import Row
from perflow.text import as_text

UNKNOWN = "??"
_COLUMNS = ["variable", "ip", "time", "latency", "dataSource", "address", "cpu"]
# The last seven place a sample in a mesh, of which PerFlow knows nothing.
_MEMAXES = [
    "variable",
    "source",
    "line",
    "time",
    "latency",
    "dataSource",
    "cpu",
    "iter",
    "node",
    "index",
    "map3D",
    "xidx",
    "yidx",
    "zidx",
]
_ROWS_AT_ONCE = 10_000


def write_csv(file: BinaryIO, rows: Iterable[Iterable[object]]) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    csv.writer(text, lineterminator="\n").writerows(rows)
    text.detach()


def _plain(text: str | None) -> str:
    """Their readers split a line at every comma."""
    return as_text(re.sub(r'[,"\r\n]', " ", text or UNKNOWN))


def write_psapi(accesses: Iterable[Access], file: BinaryIO) -> None:
    """`ip` is the address in the program's file. One in a library is 0, as no file names it."""
    rows = (
        [
            *(_plain(a.variable), f"{a.ip if a.is_in_program else 0:x}", f"{a.time_ns:x}"),
            *(a.latency or 0, f"{a.data_source or 0:x}", f"{(a.address or 0) % 2**64:x}", a.cpu),
        ]
        for a in accesses
    )
    write_csv(file, _after(_COLUMNS, rows))


def _after(header: list[str], rows: Iterable[Iterable[object]]) -> Iterator[Iterable[object]]:
    yield header
    yield from rows


def write_memaxes(accesses: Iterable[Access], topology: str, folder: Path) -> None:
    (folder / "data").mkdir(parents=True, exist_ok=True)
    with written(folder / "hardware.xml") as file:
        file.write(f"{topology}\n".encode())
    rows = (
        [
            *(_plain(a.variable), _plain(a.file), a.line or 0, f"{a.time_ns:x}", a.latency or 0),
            *(PEBS_LEVELS.index(a.level) if a.level in PEBS_LEVELS else 0, a.cpu or 0, *[0] * 7),
        ]
        for a in accesses
    )
    with written(folder / "data/samples.out") as file:
        write_csv(file, _after(_MEMAXES, rows))


def is_header(line: str) -> bool:
    return {"variable", "latency"} <= set(re.findall(r"\w+", line.lower()))


def read_rows(text: TextFile, lines: Iterable[str]) -> Iterator[dict[str, str]]:
    """By their columns' names, in lower case. A spreadsheet may have saved it with semicolons."""
    lines = (line for line in lines if line.strip(" ,;\t") and not line.startswith("#"))
    header = next(lines, "")
    separator = max(",;\t", key=header.count)
    try:
        names = [name.strip().lower() for name in next(csv.reader([header], delimiter=separator))]
        if not is_header(header):
            raise text.fault(f"names no columns. The first line must be: {','.join(_COLUMNS)}")
        for cells in csv.reader(lines, delimiter=separator):
            if len(cells) != len(names):
                raise text.fault(
                    f"has {len(cells)} values for {len(names)} columns. Mend or drop it"
                )
            yield dict(zip(names, map(str.strip, cells), strict=True))
    except csv.Error as error:
        raise text.fault(f"is no CSV ({error}). Mend or drop it") from None


def number(text: TextFile, row: dict[str, str], name: str, base: int, bits: int = 64) -> int | None:
    if row.get(name, "") in ("", UNKNOWN):
        return None
    try:
        if 0 <= (value := int(row[name], base)) < 1 << bits:
            return value - (value >> 63 << 64)  # as a signed one
    except ValueError:
        pass
    kind = "hexadecimal" if base == 16 else "decimal"
    raise text.fault(f'has "{row[name][:40]}" as its {name}. That must be a whole {kind} number')


def _known(row: dict[str, str], name: str) -> str | None:
    return None if row.get(name, "") in ("", UNKNOWN) else row[name]


def add_accesses(text: TextFile, lines: Iterable[str], app: str, node: NodeWriter) -> None:
    """Their times are in no known unit, so they are kept as they are."""
    frames, held = NamedFrames(), []
    for row in read_rows(text, lines):
        if row.get("time") == "":
            raise text.fault("has no time, so it is no sample. If it is a row of totals, drop it")
        is_psapi = "ip" in row or "address" in row
        source = number(text, row, "datasource", 16 if is_psapi else 10)
        place = Frame(
            "[unknown]", app, _known(row, "source"), number(text, row, "line", 10, 31) or None
        )
        access: Row = {name: number(text, row, name, 16) for name in ("ip", "address")}
        access |= {"process": 0, "frame": frames.of([place]), "period": 1, "data_source": source}
        access |= {"variable": _known(row, "variable"), "clock": number(text, row, "time", 16)}
        access |= {"latency": number(text, row, "latency", 10, 40) or None}
        access |= {"cpu": number(text, row, "cpu", 10, 31)}
        access["level"] = level_of(source or 0) if is_psapi else PEBS_LEVELS[(source or 0) & 15]
        held.append(access)
        if len(held) == _ROWS_AT_ONCE:
            node.add_rows("access", held)
            held = []
    node.add_rows("access", held)
    frames.write(node)
