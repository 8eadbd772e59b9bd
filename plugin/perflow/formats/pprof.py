"""pprof's gzipped protocol buffer. The numbers of the fields are those of its profile.proto."""

import gzip
from collections.abc import Iterable
from typing import BinaryIO

from perflow.analysis.stacks import Function, Stacks


def varint(number: int) -> bytes:
    number &= 2**64 - 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def _message(fields: dict[int, int | bytes]) -> bytes:
    return b"".join(_field(number, value) for number, value in fields.items())


def _packed(numbers: Iterable[int]) -> bytes:
    return b"".join(map(varint, numbers))


def write_pprof(stacks: Stacks, file: BinaryIO) -> None:
    strings = {"": 0}
    functions: dict[Function, int] = {}
    modules: dict[str, int] = {}

    def text(value: str | None) -> int:
        return strings.setdefault(value or "", len(strings))

    with gzip.GzipFile("", "wb", 6, file, mtime=0) as out:
        types = [("samples", "count"), ("cpu", "microseconds")]
        types += [(event, "count") for event in stacks.events]
        for kind, unit in (*types, *([("wall", "microseconds")] if stacks.has_wall else [])):
            out.write(_field(1, _message({1: text(kind), 2: text(unit)})))
        for cost in stacks.costs(apart=True):
            path = reversed(stacks.paths[cost.path_id])
            locations = _packed(functions.setdefault(each, len(functions) + 1) for each in path)
            values = [cost.samples, cost.cpu_us, *cost.events]
            values += [cost.wall_us] if stacks.has_wall else []
            sample = _message({1: locations, 2: _packed(values)})
            # As text, since pprof drops a numeric label of 0.
            for key, value in (("rank", cost.rank), ("thread", cost.thread)):
                if value is not None:
                    sample += _field(3, _message({1: text(key), 2: text(str(value))}))
            out.write(_field(2, sample))
        files = {(line.function, line.module): line.file for line in reversed(stacks.lines())}
        modules[stacks.run.app or "?"] = 1  # pprof takes the first for the program
        for (name, module), number in functions.items():
            mapping = modules.setdefault(module, len(modules) + 1) if module else 0
            out.write(_field(4, _message({1: number, 2: mapping, 4: _message({1: number})})))
            function = {1: number, 2: text(name), 3: text(name), 4: text(files.get((name, module)))}
            out.write(_field(5, _message(dict(function))))
        for module, number in modules.items():
            out.write(_field(3, _message({1: number, 5: text(module), 7: 1})))
        run = stacks.run
        started_ns = round(run.started_at.timestamp() * 1e9) if run.started_at else 0
        out.write(_message({9: started_ns, 10: round((run.elapsed_s or 0) * 1e9), 14: text("cpu")}))
        for string in strings:
            out.write(_field(6, string.encode()))
