"""The results of the sharing tool: the cache lines that threads contend for."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from perflow.imports import check_duckdb
from perflow.trace.native import USE_ROW
from perflow.trace.settings import LEAST_SHARED_ACCESSES
from perflow.trace.source_locations import Namer
from perflow.trace.tallies import Rows

_MASK_BITS = 64
# A line has both kinds of sharing if each has this part of its accesses.
_NOTABLE = 0.1


@dataclass(frozen=True)
class SharedUse:
    """One instruction's loads or stores, in one thread, on one line. Offsets are of bytes."""

    pid: int
    tid: int
    cache_line: int
    first_byte: int
    last_byte: int
    variable: str | None
    variable_offset: int | None
    address: int
    function: str | None
    module: str | None
    file: str | None
    line: int | None
    loads: int
    stores: int
    false_accesses: int
    true_accesses: int


@dataclass(frozen=True)
class SharedLine:
    pid: int
    cache_line: int
    kind: str
    variables: list[str]
    threads: int
    false_accesses: int
    true_accesses: int


@dataclass(frozen=True)
class SharedSource:
    variable: str | None
    function: str | None
    file: str | None
    line: int | None
    false_accesses: int
    true_accesses: int


@dataclass(frozen=True)
class Sharing:
    line_bytes: int
    false_accesses: int
    true_accesses: int
    lines: list[SharedLine]
    by_source: list[SharedSource]
    uses: list[SharedUse]


def _contended(uses: Rows) -> Rows:
    check_duckdb()
    from perflow.store.views import new_connection

    with new_connection() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.register("uses", dict(zip(USE_ROW, np.ascontiguousarray(uses.T), strict=True)))
        query = Path(__file__).with_suffix(".sql").read_text()
        columns = connection.execute(query, {"least": LEAST_SHARED_ACCESSES}).fetchnumpy()
    return np.column_stack([np.asarray(column, np.uint64) for column in columns.values()])


def shared_uses(uses: Rows, line_bytes: int, namer: Namer) -> list[SharedUse]:
    """`uses` are rows of USE_ROW."""
    if len(np.unique(uses[:, :2], axis=0)) < 2:
        return []
    rows, found = _contended(uses), []
    grain = max(1, line_bytes // _MASK_BITS)
    for row, place in zip(rows.tolist(), namer.places(rows), strict=True):
        pid, pc, line, tid, is_store, count, mask, true_accesses, false_accesses = row
        first, end = ((mask & -mask).bit_length() - 1) * grain, mask.bit_length() * grain
        variable, offset = namer.variable(pid, line + first) or (None, None)
        loads, stores = (0, count) if is_store else (count, 0)
        found.append(
            SharedUse(
                *(pid, tid, line, first, end - 1, variable, offset, pc),
                *(place.function, place.module, place.file, place.line),
                *(loads, stores, false_accesses, true_accesses),
            )
        )
    return found


def _accesses(uses: list[SharedUse]) -> tuple[int, int]:
    return sum(use.false_accesses for use in uses), sum(use.true_accesses for use in uses)


def _line(uses: list[SharedUse]) -> SharedLine:
    false_accesses, true_accesses = _accesses(uses)
    kind = "false" if false_accesses > true_accesses else "true"
    if min(false_accesses, true_accesses) >= _NOTABLE * (false_accesses + true_accesses):
        kind = "both"
    variables: Counter[str] = Counter()
    for use in uses:
        if use.variable:
            variables[use.variable] += use.false_accesses + use.true_accesses
    return SharedLine(
        uses[0].pid,
        uses[0].cache_line,
        kind,
        [name for name, _ in variables.most_common()],
        len({use.tid for use in uses}),
        false_accesses,
        true_accesses,
    )


def _most_first(row: SharedLine | SharedSource | SharedUse) -> int:
    return -row.false_accesses - row.true_accesses


def sharing_of(uses: list[SharedUse], line_bytes: int) -> Sharing:
    uses = sorted(uses, key=lambda u: (u.pid, u.cache_line, u.tid, u.address, u.stores))
    lines, sources = defaultdict(list), defaultdict(list)
    for use in uses:
        lines[use.pid, use.cache_line].append(use)
        sources[use.variable, use.function, use.file, use.line].append(use)
    return Sharing(
        line_bytes,
        *_accesses(uses),
        sorted(map(_line, lines.values()), key=_most_first),
        sorted(
            (SharedSource(*at, *_accesses(own)) for at, own in sources.items()), key=_most_first
        ),
        sorted(uses, key=_most_first),
    )
