"""What analyzing a trace costs, beside only decompressing it."""

import gzip
import os
import shutil
import statistics
import subprocess
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from isal import igzip_lib

from bench import Bench
from figures import HERE, Figure
from perflow.trace import records
from perflow.trace.engine import BLOCK_BYTES, Pass, Tallies
from perflow.trace.records import RECORD
from perflow.trace.settings import Settings

_PERFLOW = [sys.executable, "-m", "perflow", "trace"]
_RECORDED = 2_500_000
_THREADS = 2
# How often each thread repeats the recording: 100 M records in all, and 1,000 M.
_SHORT, _LONG = 20, 200
_PAIRS = 9


def _recorded_body(folder: Path) -> bytes:
    """Python's start-up, whose code is large and irregular. It is packed as DynamoRIO packs."""
    limits = ["--skip-records", "500000", "--max-records", str(_RECORDED)]
    command = [*_PERFLOW, "record", "-o", str(folder), *limits, "--", sys.executable, "-c", "pass"]
    variables = os.environ | {"PERFLOW_STORE": str(folder / "store")}
    subprocess.run(command, env=variables, check=True, capture_output=True)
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
    return Pass(files, Settings((tool,), workers)).run()


def _command(files: list[Path], workers: int) -> None:
    folder = files[0].parent
    subprocess.run(
        [*_PERFLOW, "analyze", str(folder), "--workers", str(workers)],
        env=os.environ | {"PERFLOW_STORE": str(folder.with_name("store"))},
        check=True,
        capture_output=True,
    )


def _speed(short: list[Path], long: list[Path], rounds: int) -> Iterator[Figure]:
    took: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        took["zlib"].append(_wall_s(_inflate_with_zlib, short))
        took["isal"].append(_wall_s(_inflate_with_isal, short))
        for tool in ("counts", "reuse", "cache"):
            for workers in (1, 2):
                took[f"{tool} {workers}"].append(_wall_s(_pass, short, tool, workers))
        took["long isal"].append(_wall_s(_inflate_with_isal, long))
        for name, files in {"short": short, "long": long}.items():
            for workers in (1, 2):
                took[f"{name} {workers}"].append(_wall_s(_command, files, workers))

    def ratio(what: str, ours: str, theirs: str, at_most: float | None = None) -> Figure:
        return Figure(
            what, [a / b for a, b in zip(took[ours], took[theirs], strict=True)], "", at_most
        )

    count, halved = _THREADS * _SHORT * _RECORDED, round(1 / 1.7, 3)
    names = {"zlib": "zlib alone", "isal": "ISA-L alone", "counts 1": "counts", "reuse 1": "reuse"}
    for name, what in (names | {"cache 1": "cache"}).items():
        yield Figure(
            f"a record of a gzip trace: {what}", [s / count * 1e9 for s in took[name]], "ns"
        )
    yield ratio("100 M records: counts / ISA-L alone", "counts 1", "isal", 1.5)
    yield ratio("  counts / zlib alone", "counts 1", "zlib", 1.5)
    for tool in ("counts", "reuse", "cache"):
        yield ratio(f"  {tool}, 2 workers / 1", f"{tool} 2", f"{tool} 1", halved)
    yield ratio("  the whole command / zlib alone", "short 1", "zlib", 1.5)
    yield ratio("  the whole command / ISA-L alone", "short 1", "isal")
    yield ratio("  the whole command, 2 workers / 1", "short 2", "short 1")
    yield ratio("1,000 M records: the whole command / ISA-L alone", "long 1", "long isal", 1.5)
    yield ratio("  the whole command, 2 workers / 1", "long 2", "long 1", halved)


def _balancing(folder: Path, files: list[Path], rounds: int) -> Iterator[Figure]:
    """Workers that take whole threads make no checks at all, so they are the floor."""
    program, runtime = folder / "checks", HERE.parent / "runtime"
    sources = [HERE / "checks.c", runtime / "trace/balance.c"]
    subprocess.run(["cc", "-O2", "-pthread", f"-I{runtime}", *sources, "-o", program], check=True)
    for ratio in (2.5, 1.1, 1.0):
        settings = Settings(workers=2, on_cores=True, max_load_imbalance=ratio)
        added, spent = [], []
        for _ in range(rounds):
            pairs = [(Pass(files, settings).run(), _pass(files, workers=2)) for _ in range(_PAIRS)]
            added.append(statistics.median(100 * (a.wall_s / b.wall_s - 1) for a, b in pairs))
            check_s = float(subprocess.run([program], capture_output=True, check=True).stdout)
            spent.append(statistics.median(_share(tallies, check_s) for tallies, _ in pairs))
        target = 1 if ratio == 2.5 else None
        yield Figure(f"2 even cores at R = {ratio}: time in checks and waits", spent, "%", target)
        yield Figure("  wall time added to whole threads", added, "%", target)


def _share(tallies: Tallies, check_s: float) -> float:
    checks = sum(core["instructions"] + core["idle"] for core in tallies.cores) / 100_000
    waited_s = sum(core["waited_ns"] for core in tallies.cores) / 1e9
    return 100 * (checks * check_s + waited_s) / (len(tallies.cores) * tallies.wall_s)


def figures(bench: Bench) -> Iterator[Figure]:
    if not shutil.which("valgrind"):
        raise FileNotFoundError("valgrind")
    folder, rounds = bench.empty("traces"), bench.rounds
    body = _recorded_body(folder)
    short, long = _repeat(body, _SHORT, folder / "short"), _repeat(body, _LONG, folder / "long")
    yield from _speed(short, long, rounds)
    yield from _balancing(folder, short, rounds)
