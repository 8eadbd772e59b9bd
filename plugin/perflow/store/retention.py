"""Keeps a user's folder within the site's limits of age and size.

A run's node files are its samples, and its rows in the tables are its summaries. The tables say how
large and how old each run's node files are, so nothing here walks the folder.
"""

import shutil
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from perflow.errors import PerFlowError
from perflow.store import extraction, log, notes, pending, segments
from perflow.store.paths import UserFolder
from perflow.store.usage import Usage, read_usage, save_usage

_DAY_S = 24 * 3600
# Making room frees this much of the cap, so that the next run does not need it done again.
_SLACK = 0.1
# Measuring looks at each file that waits to be processed, so a long backlog is measured less often.
_PAUSE_FOR_EACH_S = 0.01


@dataclass(frozen=True)
class Limits:
    """0 is no limit."""

    samples_days: int
    summaries_days: int
    bytes: int


def _runs(folder: UserFolder) -> pa.Table:
    runs = segments.read_runs(folder, ["stored_at", "run_id", "node_bytes", "tag"])
    stored_us = runs["stored_at"].cast(pa.int64()).cast(pa.float64(), safe=False)
    return runs.set_column(0, "stored_at", pc.divide(stored_us, pa.scalar(1e6)))


def _with_samples(runs: pa.Table, usage: Usage) -> pa.Table:
    return runs.filter(pc.field("stored_at") > usage.samples_from)


def _measured(folder: UserFolder, usage: Usage, runs: pa.Table) -> Usage:
    total = sum(file.bytes for file in log.read(folder).files)
    total += pc.sum(_with_samples(runs, usage)["node_bytes"]).as_py() or 0
    markers = pending.markers(folder)
    for _, run_id, part in markers:
        with suppress(FileNotFoundError):
            total += pending.node_path(folder, run_id, part).stat().st_size
    return replace(usage, bytes=total, waiting_files=len(markers), measured_at=time.time())


def check_room(folder: UserFolder, cap: int, *, measures: bool) -> None:
    """Before a delivery. Of a step's nodes only one `measures`, and the others take its word."""
    usage = read_usage(folder)
    pause_s = usage.waiting_files * _PAUSE_FOR_EACH_S
    if (measures or usage.bytes >= cap) and abs(time.time() - usage.measured_at) >= pause_s:
        usage = save_usage(folder, _measured(folder, usage, _runs(folder)))
    if usage.bytes >= cap:
        raise PerFlowError(
            f"{folder.path} has reached the site's cap of {cap >> 20} MiB. `perflow process` makes "
            "room, by deleting the samples of your oldest runs."
        )


def is_due(folder: UserFolder, limits: Limits, has_grown: bool) -> bool:
    usage = read_usage(folder)
    is_stale = abs(time.time() - usage.expired_at) > _DAY_S / 2
    return any(asdict(limits).values()) and (
        is_stale or has_grown or 0 < limits.bytes <= usage.bytes
    )


def expire(folder: UserFolder, limits: Limits) -> tuple[int, int]:
    """Returns how many runs lost their samples, and how many went whole.

    A tagged run keeps its summaries, and none are deleted for their size.
    """
    now, runs = time.time(), _runs(folder.prepare())
    usage = _measured(folder, read_usage(folder), runs)
    waiting = set(pending.pending_runs(folder))
    days = min(filter(None, (limits.samples_days, limits.summaries_days)), default=0)
    excess = usage.bytes - limits.bytes * (1 - _SLACK) if limits.bytes else 0
    thinned = 0
    oldest_first = _with_samples(runs, usage).sort_by("stored_at").to_batches(1000)
    for run in (run for batch in oldest_first for run in batch.to_pylist()):
        is_old = days and run["stored_at"] < now - days * _DAY_S
        is_tied = run["stored_at"] == usage.samples_from
        if run["run_id"] in waiting or not (is_old or excess > 0 or is_tied):
            break
        shutil.rmtree(folder.nodes / run["run_id"], ignore_errors=True)
        notes.remove(folder, run["run_id"])  # which only a rebuild from those files needs
        usage = replace(usage, samples_from=run["stored_at"])
        excess -= run["node_bytes"] or 0
        thinned += 1
    cutoff = (
        min(usage.samples_from, now - limits.summaries_days * _DAY_S)
        if limits.summaries_days
        else 0
    )
    old = runs.filter((pc.field("stored_at") <= cutoff) & pc.field("tag").is_null())
    gone = set(map(str, old["run_id"].to_pylist())) - waiting
    segments.remove(folder, gone)
    if gone:
        extraction.refresh(folder)
    log.remove_replaced(folder)
    save_usage(folder, replace(_measured(folder, usage, runs), expired_at=now))
    return thinned, len(gone)
