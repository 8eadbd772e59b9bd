"""A script is slow in its interpreter, in its imports or in collecting garbage."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings import workers
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.model.attribution import Frames, own_frames, responsible_function
from perflow.model.busiest import representatives
from perflow.model.scripts import GARBAGE, IMPORTS
from perflow.text import percent, seconds

# Every script interprets and imports a little, so these findings need more than the others.
_INTERPRETED_SHARE, _IMPORT_SHARE, _LEAST_S = 0.25, 0.2, 1.0
_TOTALS = """SELECT run_id, sum(script_s) AS script_s, sum(import_s + blocked_s) AS import_s,
    sum(garbage_s) AS garbage_s FROM script_lines GROUP BY ALL"""
_PATHS = """SELECT frames, wall_stacks.modules, state, language, sum(wall_s) AS seconds
    FROM wall_stacks LEFT JOIN (FROM functions WHERE run_id = $run)
        ON function = frames[-1] AND module = wall_stacks.modules[-1]
    WHERE wall_stacks.run_id = $run AND list_contains($ranks::INTEGER[], rank)
        AND frames IS NOT NULL
    GROUP BY ALL ORDER BY ALL"""
_LINE = """SELECT file, line FROM script_lines
    WHERE run_id = $run AND function = $function AND line IS NOT NULL
    ORDER BY script_s + native_s + garbage_s DESC, line LIMIT 1"""
_COMPILE = {
    "python": "Work on whole arrays or columns there, or compile it with numba or Cython.",
    "r": "Work on whole vectors there, or compile it with Rcpp.",
}
_COLLECT_LESS = {
    "python": "Make fewer objects, call gc.freeze() once the data is loaded, or raise "
    "gc.set_threshold().",
    "java": "Allocate less, or give the JVM a larger heap with -Xmx and -Xmn.",
}


@dataclass(frozen=True)
class _Totals:
    script_s: float
    import_s: float  # at most
    garbage_s: float


@dataclass(frozen=True)
class _Path:
    frames: list[str]
    modules: list[str | None]
    state: str
    language: str | None  # of its last frame
    seconds: float

    @property
    def package(self) -> str | None:
        """The one that it is importing, as far as its frames tell."""
        functions = list(zip(self.frames, self.modules, strict=True))
        start = next((place for place, each in enumerate(functions) if each in IMPORTS), None)
        if start is None:
            return None
        bodies = (module for name, module in functions[start:] if name.startswith("<module"))
        return next(bodies, None) or ""


@dataclass(frozen=True)
class _Line:
    file: str
    line: int


def _place(run: RunTables, function: str) -> str:
    lines = run.query(_Line, _LINE, function=function)
    return function + "".join(f" ({os.path.basename(at.file)}:{at.line})" for at in lines)


def _by_own_frames(paths: list[_Path], ranks: int) -> dict[Frames, float]:
    sums: dict[Frames, float] = defaultdict(float)
    for path in paths:
        sums[own_frames(path.frames, path.modules)] += path.seconds / ranks
    return sums


def _interpreter(run: RunTables, paths: list[_Path], ranks: int) -> Iterator[Finding]:
    own = [
        p
        for p in paths
        if p.state == "running" and p.language in _COMPILE and p.frames[-1] != GARBAGE
    ]
    innermost: dict[Frames, float] = defaultdict(float)
    for frames, spent_s in _by_own_frames(own, ranks).items():
        innermost[frames[-1:]] += spent_s
    (function,), cost_s = max(innermost.items(), key=lambda pair: pair[1], default=(("",), 0))
    if cost_s >= max(_LEAST_S, _INTERPRETED_SHARE * run.runtime_s):
        yield Finding(
            "interpreter",
            cost_s,
            f"{percent(cost_s, run.row.elapsed_s)} of the run is spent interpreting "
            f"{_place(run, function)}.",
            "That is its own code and the interpreted code of the packages that it calls, without "
            "their compiled parts.",
            _COMPILE[max(own, key=lambda path: path.seconds).language or ""],
            function=function,
        )


def _imports(run: RunTables, paths: list[_Path], ranks: int) -> Iterator[Finding]:
    packages: dict[str | None, float] = defaultdict(float)
    for path in paths:
        packages[path.package] += path.seconds / ranks
    cost_s = sum(packages.values())
    if cost_s >= max(_LEAST_S, _IMPORT_SHARE * run.runtime_s):
        slowest = sorted(filter(None, packages), key=lambda name: -packages[name])[:3]
        blocked_s = sum(path.seconds for path in paths if path.state == "blocked") / ranks
        yield Finding(
            "imports",
            cost_s,
            f"Importing took {percent(cost_s, run.row.elapsed_s)} of the run"
            + "".join(f", most of all {name}" for name in slowest[:1])
            + ".",
            "".join(f"{name} took {seconds(packages[name])}. " for name in slowest)
            + f"The imports were blocked for {seconds(blocked_s)}.",
            "Put the environment on a local disk, or in a container's image."
            if blocked_s > cost_s / 2
            else "Import only what is used, and give each process more work to do.",
        )


def _garbage(run: RunTables, paths: list[_Path], ranks: int) -> Iterator[Finding]:
    cost_s = sum(path.seconds for path in paths) / ranks
    if not run.is_notable(cost_s):
        return
    callers = _by_own_frames([path for path in paths if path.frames[0] != GARBAGE], ranks)
    blamed = responsible_function(callers, of_s=cost_s)
    yield Finding(
        "garbage",
        cost_s,
        f"Garbage collection took {percent(cost_s, run.row.elapsed_s)} of the run.",
        f"Allocations in {_place(run, blamed[0])} set off most of it."
        if blamed
        else f"That is {seconds(cost_s)} in each {run.noun}.",
        _COLLECT_LESS["python" if callers else "java"],
        function=blamed[0] if blamed else None,
    )


@rule("interpreter", "imports", "garbage")
def script_time(run: RunTables) -> Iterator[Finding]:
    totals = run.rows(_Totals, _TOTALS)
    if not totals or not run.is_notable(max(vars(totals[0]).values()) / len(run.ranks)):
        return
    ranks = representatives([rank.rank for rank in run.ranks])
    importing: list[_Path] = []
    rest: list[_Path] = []
    for path in run.query(_Path, _PATHS, ranks=ranks):
        (rest if path.package is None else importing).append(path)
    yield from _interpreter(run, rest, len(ranks))
    yield from _imports(run, importing, len(ranks))
    yield from _garbage(run, [path for path in rest if GARBAGE in path.frames], len(ranks))


RULES = (script_time, *workers.RULES)
