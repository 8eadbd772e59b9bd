"""`perflow mem-samples process`: puts each sample's source and line before it."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from perflow.errors import PerFlowError
from perflow.formats.named_stacks import TextFile
from perflow.formats.psapi import UNKNOWN, number, read_rows, write_csv
from perflow.store.paths import UserFolder
from perflow.symbols.elf import Elf
from perflow.symbols.resolver import Resolver
from perflow.text import as_text

logger = logging.getLogger(__name__)

_PAGE = 4096
# Where Linux loads a position-independent program, on x86-64 and on aarch64.
_PROGRAM_AREAS = (range(0x55 << 40, 0x66 << 40), range(0xAAAA << 32, 0xAC << 40))


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    with open(path, "rb") as raw:
        text = TextFile(raw, str(path))
        for row in read_rows(text, text):
            if "ip" not in row:
                raise text.fault("has no column ip, so there is nothing to find a line by")
            yield number(text, row, "ip", 16) or 0, row


def _load_address(path: Path, ips: set[int], code: range) -> int:
    """0 for addresses in the file. Those of a process that placed it at random must fit one way."""
    placed = [ip for ip in ips if any(ip in area for area in _PROGRAM_AREAS)]
    if not placed or any(ip in code for ip in ips):
        return 0
    lowest = (max(placed) - code.stop + _PAGE) // _PAGE * _PAGE
    fits = range(lowest, min(placed) - code.start + 1, _PAGE)
    if len(fits) != 1:
        raise PerFlowError(
            f"{path} has the addresses of a running process, and does not say where the program "
            "was loaded. Give that as --base HEX: the first address in its /proc/PID/maps."
        )
    return fits[0]


def add_lines(
    folder: UserFolder, path: Path, binary: Path, base: int | None, file: BinaryIO
) -> None:
    with open(binary, "rb") as raw:
        elf = Elf(raw, str(binary))
        key, spans = (
            elf.build_id,
            [(s.address, s.address + s.size) for s in elf.segments if s.is_code],
        )
    code = range(min(spans)[0], max(spans)[1]) if spans else range(0)
    ips = {ip for ip, _ in _rows(path)}
    base = _load_address(path, ips, code) if base is None else base
    with Resolver.of_file(folder, binary, key) as resolver:
        places = {ip: resolver.locate(ip - base) for ip in ips if ip - base in code}
    if ips and not any(place.line for place in places.values()):
        logger.warning("no sample has a line. Is %s the program, and built with -g?", binary)

    def processed() -> Iterator[list[object]]:
        for count, (ip, row) in enumerate(_rows(path)):
            rest = {name: cell for name, cell in row.items() if name not in ("source", "line")}
            if not count:
                yield ["source", "line", *("dataSource" if n == "datasource" else n for n in rest)]
            place = places.get(ip)
            yield [
                as_text((place and place.file) or UNKNOWN),
                (place and place.line) or 0,
                *rest.values(),
            ]

    write_csv(file, processed())
