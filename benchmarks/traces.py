"""What analyzing a trace costs, beside only decompressing it."""

import gzip
import shutil
import statistics
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from isal import igzip_lib

from bench import Bench, said
from figures import HERE, Figure, ratios
from perflow.trace import records
from perflow.trace.engine import BLOCK_BYTES, Pass
from perflow.trace.records import RECORD
from perflow.trace.settings import AnalysisSettings
from perflow.trace.tallies import Tallies

_RECORDED = 2_500_000
_THREADS = 2
# How often each thread repeats the recording: 100 M records in all, and 600 M.
_SHORT, _LONG = 20, 120
_CHECK_INTERVAL = 100_000
_PAIRS = 6


def _recorded_body(bench: Bench, folder: Path) -> bytes:
    """Python's start-up, whose code is large and irregular. It is packed as DynamoRIO packs."""
    limits = "--skip-records", 500_000, "--max-records", _RECORDED, "--stop-at-limit"
    program = sys.executable, "-c", "pass"
    bench.perflow(folder / "store", "trace", "record", "-o", folder, *limits, "--", *program)
    (path,) = folder.glob("*.gz")
    return gzip.compress(gzip.decompress(path.read_bytes())[5 * RECORD.size : -2 * RECORD.size], 6)


def _repeat(body: bytes, times: int, folder: Path) -> list[Path]:
    folder.mkdir()
    for tid in range(1, _THREADS + 1):
        head = RECORD.pack(records.HEADER, 0, 6) + RECORD.pack(records.THREAD, 4, tid)
        with open(folder / f"{tid}.trace.gz", "wb") as file:
            file.writelines([gzip.compress(head), *[body] * times])
            file.write(gzip.compress(RECORD.pack(records.FOOTER, 0, 0)))
    return sorted(folder.iterdir())


def _inflate_with_isal(files: list[Path]) -> None:
    for path in files:
        with open(path, "rb") as file:
            piece = b""
            while piece := piece or file.read(BLOCK_BYTES // 2):
                inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
                while not inflater.eof:
                    inflater.decompress(piece, BLOCK_BYTES)
                    is_hungry = inflater.needs_input and not inflater.eof
                    piece = file.read(BLOCK_BYTES // 2) if is_hungry else b""
                piece = inflater.unused_data


def _inflate_in_parallel(files: list[Path]) -> None:
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(_inflate_with_isal, ([file] for file in files)))


def _inflate_with_zlib(files: list[Path]) -> None:
    for path in files:
        with open(path, "rb") as file:
            inflater, piece = zlib.decompressobj(31), b""
            while piece := piece or file.read(1 << 14):
                inflater.decompress(piece)
                piece = inflater.unused_data
                inflater = zlib.decompressobj(31) if inflater.eof else inflater


def _wall_s(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _pass(files: list[Path], tool: str = "counts", workers: int = 1) -> Tallies:
    return Pass(files, AnalysisSettings((tool,), workers)).run()


def _command_s(bench: Bench, files: list[Path], workers: int) -> float:
    folder = files[0].parent
    words = "trace", "analyze", folder, "--workers", workers
    return bench.perflow(folder.with_name("store"), *words).wall_s


def _speed(bench: Bench, short: list[Path], long: list[Path]) -> Iterator[Figure]:
    took: dict[str, list[float]] = defaultdict(list)
    for _ in range(bench.rounds):
        took["zlib"].append(_wall_s(_inflate_with_zlib, short))
        took["isal 2"].append(_wall_s(_inflate_in_parallel, short))
        took["isal 1"].append(_wall_s(_inflate_with_isal, short))
        for tool in ("counts", "reuse", "cache"):
            for workers in (1, 2):
                took[f"{tool} {workers}"].append(_wall_s(_pass, short, tool, workers))
        for workers in (1, 2):
            took[f"short {workers}"].append(_command_s(bench, short, workers))
        took["long isal"].append(_wall_s(_inflate_with_isal, long))
        for workers in (1, 2):
            took[f"long {workers}"].append(_command_s(bench, long, workers))

    def cost(what: str, ours: str, theirs: str) -> Figure:
        return Figure(what, ratios(took[ours], took[theirs]), "", at_most=1.5)

    def speedup(what: str, name: str) -> Figure:
        gains = ratios(took[f"{name} 1"], took[f"{name} 2"])
        return Figure(f"  {what}: speed of 2 workers / 1", gains, "", at_least=1.7)

    count = _THREADS * _SHORT * _RECORDED
    names = {"zlib": "zlib alone", "isal 1": "ISA-L alone"}
    for name, what in (names | {f"{t} 1": t for t in ("counts", "reuse", "cache")}).items():
        yield Figure(
            f"a record of a gzip trace: {what}", [s / count * 1e9 for s in took[name]], "ns"
        )
    yield cost("100 M records: counts / ISA-L alone", "counts 1", "isal 1")
    yield cost("  counts / zlib alone", "counts 1", "zlib")
    yield replace(speedup("ISA-L alone", "isal"), at_least=None)
    for tool in ("counts", "reuse", "cache"):
        yield speedup(tool, tool)
    yield cost("100 M records, with start-up and storing: counts / zlib alone", "short 1", "zlib")
    yield cost("  counts / ISA-L alone", "short 1", "isal 1")
    yield speedup("counts", "short")
    yield cost("600 M records, the same: counts / ISA-L alone", "long 1", "long isal")
    yield speedup("counts", "long")


def _on_cores(files: list[Path], ratio: float) -> Tallies:
    return Pass(files, AnalysisSettings(workers=2, on_cores=True, max_load_imbalance=ratio)).run()


def _shares(tallies: Tallies, check_s: float) -> tuple[float, float]:
    """The percent of the workers' time that went to checks, and to checks and waits."""
    checks = sum(core["instructions"] + core["idle"] for core in tallies.cores) / _CHECK_INTERVAL
    waited_s = sum(core["waited_ns"] for core in tallies.cores) / 1e9
    one_percent_s = len(tallies.cores) * tallies.wall_s / 100
    return checks * check_s / one_percent_s, (checks * check_s + waited_s) / one_percent_s


def _balancing(bench: Bench, files: list[Path]) -> Iterator[Figure]:
    """Workers that take whole threads make no checks at all, so they are the floor."""
    tools = HERE.parent / "tools"
    program = bench.build("checks", "-pthread", f"-I{tools}", str(tools / "trace/balance.c"))
    for ratio, count, target in ((2.5, _PAIRS, 1), (1.1, 1, None), (1.0, 1, None)):
        checks_s = [float(bench.cost(program, ratio).output) for _ in range(bench.rounds)]
        check_s = statistics.median(checks_s)
        pairs = [
            (_on_cores(files, ratio), _pass(files, workers=2)) for _ in range(count * bench.rounds)
        ]
        checking, spent = zip(*(_shares(tallies, check_s) for tallies, _ in pairs), strict=True)
        added = [100 * (ours.wall_s / floor.wall_s - 1) for ours, floor in pairs]
        yield Figure(f"R = {ratio}: a check's CPU time", [s * 1e6 for s in checks_s], "µs")
        yield Figure("  2 even cores: time in checks", checking, "%", target)
        yield Figure("  in checks and waits", spent, "%", target)
        yield Figure("  wall time added to whole threads", added, "%", target)


_READ = """
import sys, time, perflow, pyarrow
began = time.perf_counter()
rows = sum(len(batch) for batch in perflow.read_trace(sys.argv[1], int(sys.argv[2]) or None))
print("rate", rows / (time.perf_counter() - began) / 1e6)
print("peak", next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def _reader(bench: Bench, short: list[Path], long: list[Path]) -> Iterator[Figure]:
    """`perflow.read_trace` in a process of its own, so that its peak is its own too."""
    seen: dict[str, list[float]] = defaultdict(list)
    for _ in range(bench.rounds):
        seen["isal"].append(
            _THREADS * _SHORT * _RECORDED / _wall_s(_inflate_with_isal, short) / 1e6
        )
        for name, files, cores in (("short", short, 0), ("cores", short, 2), ("long", long, 0)):
            output = bench.cost(sys.executable, "-c", _READ, files[0].parent, cores).output
            seen[name] += said("rate", output)
            seen[f"{name} peak"] += [kib * 1024 / 1e6 for kib in said("peak", output)]
    yield Figure("the Arrow reader: million records a second", seen["short"], "", at_least=20)
    yield Figure("  on 2 simulated cores", seen["cores"], "", at_least=20)
    yield Figure("  its time / ISA-L alone", ratios(seen["isal"], seen["short"]), "")
    yield Figure("  peak memory at 100 M records", seen["short peak"], "MB")
    growth = ratios(seen["long peak"], seen["short peak"])
    yield Figure("  at 600 M / at 100 M", growth, "", at_most=1.1)


def _traces(bench: Bench) -> tuple[list[Path], list[Path]]:
    if not shutil.which("valgrind"):
        raise FileNotFoundError("valgrind")
    folder = bench.empty("traces")
    body = _recorded_body(bench, folder)
    return _repeat(body, _SHORT, folder / "short"), _repeat(body, _LONG, folder / "long")


def reader(bench: Bench) -> Iterator[Figure]:
    yield from _reader(bench, *_traces(bench))


def figures(bench: Bench) -> Iterator[Figure]:
    short, long = _traces(bench)
    yield from _speed(bench, short, long)
    shutil.rmtree(long[0].parent)
    yield from _balancing(bench, short)
