"""Lists what differs between two groups of runs besides their time, such as builds and nodes."""

from collections import defaultdict
from dataclasses import dataclass

from perflow.analysis.compare.volumes import volumes
from perflow.analysis.query import Connection, execute, fetch, named_rows
from perflow.analysis.runs import Run
from perflow.text import percent, size

_GPU_CHANGE = 0.1  # of its time


@dataclass(frozen=True)
class Change:
    """Each side has all the values that its runs had. An empty one had no such thing."""

    kind: str
    name: str
    a: list[str]
    b: list[str]


@dataclass(frozen=True)
class _Fact:
    kind: str
    name: str
    value: str


@dataclass(frozen=True)
class _Module:
    module: str


def _gpu_changes(connection: Connection, a: list[Run], b: list[Run]) -> list[Change]:
    ours, theirs = (
        named_rows(execute(connection, "gpu_use", runs=[run.run_id for run in runs]))[0]
        for runs in (a, b)
    )
    return [
        Change("gpu", f"time {name}", [percent(ours[name], 1)], [percent(theirs[name], 1)])
        for name in ours
        if None not in (ours[name], theirs[name]) and abs(ours[name] - theirs[name]) >= _GPU_CHANGE
    ]


def find_changes(connection: Connection, a: list[Run], b: list[Run]) -> list[Change]:
    values: dict[tuple[str, str], tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, runs in enumerate((a, b)):
        for fact in fetch(connection, _Fact, "circumstances", runs=[run.run_id for run in runs]):
            values[fact.kind, fact.name][side].add(fact.value)
    # An automatic run has only the digest of its arguments.
    digests = values.pop(("run", "digest"), None)
    if digests and digests[0] == digests[1]:
        values.pop(("run", "arguments"), None)
    # A library that is loaded only for a moment is seen in some runs, and missed in others.
    run_ids = [run.run_id for run in (*a, *b)]
    used = {row.module for row in fetch(connection, _Module, "modules_in_use", runs=run_ids)}
    for kind, name in list(values):
        is_passing = kind in ("build", "library") and name not in used
        if (is_passing or kind == "encoding") and not all(values[kind, name]):
            del values[kind, name]
    moved = [
        Change("volume", f"bytes {name}", [size(volume.a)], [size(volume.b)])
        for name, volume in volumes(connection, run_ids[: len(a)], run_ids[len(a) :]).items()
        if volume.has_changed
    ]
    moved += _gpu_changes(connection, a, b)
    # A group whose runs vary among themselves has not changed if the other's are among them.
    return moved + [
        Change(kind, name, sorted(ours), sorted(theirs))
        for (kind, name), (ours, theirs) in sorted(values.items())
        if ours != theirs and not (len(a) > 1 and theirs and theirs < ours)
    ]
