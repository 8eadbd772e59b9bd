"""Runs every rule: on a batch that is about to be published, or again on published runs."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from perflow.analysis.query import select
from perflow.findings import (
    balance,
    builds,
    cores,
    hangs,
    locks,
    memory,
    parallelism,
    requests,
    stalls,
)
from perflow.findings.rule import Finding, Rule
from perflow.findings.run_tables import BatchTables, NotRecordedError, RunTables
from perflow.sources import source_modules
from perflow.store import segments
from perflow.store.catalog import Catalog
from perflow.store.paths import Store, own_name
from perflow.store.schema import from_rows
from perflow.store.tablefile import TableWriter, run_ids_in_file
from perflow.store.views import folder_definitions, macros, new_connection
from perflow.tables.catalog import TABLES

logger = logging.getLogger(__name__)

# Published runs are read this many at a time, or fewer if they have this many ranks.
_RUNS_AT_ONCE, _RANKS_AT_ONCE = 5000, 50_000
_NO_ROWS = from_rows(TABLES["findings"], [])


def all_rules() -> list[Rule]:
    general = balance, builds, cores, hangs, locks, memory, parallelism, requests, stalls
    modules = *general, *source_modules("findings").values()
    return [rule for module in modules for rule in module.RULES]


@dataclass(frozen=True)
class _Results:
    rows: pa.Table
    decided: list[tuple[str, str]]  # each run and kind for which the rows are the whole answer


def _table(findings: list[Finding], run_id: str) -> pa.Table:
    columns = TABLES["findings"]
    rows = [
        {key: value for key, value in vars(each).items() if key in columns} for each in findings
    ]
    return from_rows(columns, [row | {"run_id": run_id} for row in rows]) if rows else _NO_ROWS


def _apply(rule: Rule, run: RunTables) -> list[Finding] | None:
    """None if the rule cannot tell. Whatever goes wrong in it, only its own findings are lost."""
    try:
        findings = list(rule.find(run)) if run.ranks else []
        if others := {each.kind for each in findings} - set(rule.kinds):
            raise ValueError(f"it does not declare the kind {min(others)}")
        _table(findings, run.run_id)  # which refuses a value of the wrong type
        return findings
    except NotRecordedError:
        return None
    except Exception as error:
        logger.warning(
            "the rule for %s failed on run %s (%r), so that finding may be missing. Please report "
            "it. `perflow process --findings %s` tries again.",
            " and ".join(rule.kinds),
            run.run_id,
            error,
            run.run_id,
        )
        return None


def _apply_all(batch: BatchTables) -> _Results:
    found, decided, rules = [_NO_ROWS], [], all_rules()
    for run_id in batch.run_ids:
        logger.info("Looking for findings in run %s", run_id)
        run, findings = RunTables(batch, run_id), []
        for rule in rules:
            if (own := _apply(rule, run)) is not None:
                findings += own
                decided += [(run_id, kind) for kind in rule.kinds]
        if causes := [f for f in findings if not any(other.is_cause_of(f) for other in findings)]:
            found.append(_table(causes, run_id))
    return _Results(pa.concat_tables(found), decided)


def find_in_batch(summary: Path, output: Path) -> None:
    """Read the folder that `summarize` wrote, and write findings.parquet into `output`."""
    output.mkdir(parents=True, exist_ok=True)
    if not (path := summary / "runs.parquet").exists():
        return
    run_ids = sorted(run_ids_in_file(path))
    with (
        new_connection() as connection,
        TableWriter(output / "findings.parquet", TABLES["findings"]) as writer,
    ):
        connection.execute(macros())
        batch = BatchTables(connection, lambda views: folder_definitions(summary, views), run_ids)
        writer.add(_apply_all(batch).rows)


@dataclass(frozen=True)
class _Published:
    run_id: str
    ranks: int
    parts: list[str]


def _chunks(runs: list[_Published]) -> Iterator[list[_Published]]:
    chunk: list[_Published] = []
    ranks = 0
    for run in runs:
        if len(chunk) == _RUNS_AT_ONCE or (chunk and ranks + run.ranks > _RANKS_AT_ONCE):
            yield chunk
            chunk, ranks = [], 0
        chunk.append(run)
        ranks += run.ranks
    if chunk:
        yield chunk


def find_again(store: Store, run_ids: Collection[str] | None = None) -> int:
    """For some of the caller's published runs, or all. Returns how many they were.

    It needs no node file, so it works on runs whose samples have expired.
    """
    with Catalog(store, own_name()).connect({"runs"}) as connection:
        runs = select(connection, _Published, "FROM runs ORDER BY stored_at")
    runs = [run for run in runs if run_ids is None or run.run_id in run_ids]
    for chunk in _chunks(runs):
        catalog, parts = Catalog(store, own_name()), {run.run_id: run.parts for run in chunk}
        with catalog.connect({"runs"}) as connection:
            catalog.narrow(connection, {own_name()}, parts)
            results = _apply_all(BatchTables(connection, catalog.definitions, parts))
        segments.replace_findings(store.own, parts, results.decided, results.rows)
    return len(runs)
