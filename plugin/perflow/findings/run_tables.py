"""How a rule reads the published tables of one run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import duckdb

from perflow.analysis.query import Connection, T, typed_rows
from perflow.store.views import literal, views_in
from perflow.tables.sources.mpi import MPI_SETUP_CALLS
from perflow.text import name_ranks, percent

# A loss is worth a finding from this part of the run, and this many seconds.
NOTABLE_SHARE = 0.1
NOTABLE_S = 0.1
LARGE_SHARE, LARGE_S = 0.3, 0.5


class NotRecordedError(Exception):
    """The run is from before a column that the rule needs. It keeps the findings that it has."""


@dataclass(frozen=True)
class RunRow:
    step_id: str | None
    job_id: int | None
    job_cpus: int | None
    cpus_allocated: int | None
    nodes: int
    ranks: int
    elapsed_s: float
    state: str | None
    mem_limit_bytes: int | None
    mpi_library: str | None
    launched_others: bool | None
    method: str | None
    samples: int | None
    app: str | None
    clean_exit: bool | None
    exit_code: int | None
    time_limit_s: float | None
    is_batch_job: bool | None
    brief_processes: int | None


@dataclass(frozen=True)
class Host:
    host: str
    cpus_online: int | None
    cpus_allocated: int | None
    threads_per_core: int | None
    peak_memory_bytes: int | None
    observer_cpu_s: float | None


@dataclass(frozen=True)
class Rank:
    """ranks.sql says what its times are. docs/schema.md has the rest, under rank_verdicts."""

    rank: int
    host: str
    cores: int
    runnable_threads: int
    runtime_s: float
    paused_s: float
    waiting_s: float
    recorded_work_s: float | None
    mpi_s: float | None
    useful_s: float

    @property
    def work_s(self) -> float:
        if self.recorded_work_s is None:
            raise NotRecordedError
        return self.recorded_work_s


_RANKS = Path(__file__).with_name("ranks.sql").read_text().format(setup_calls=MPI_SETUP_CALLS)


class BatchTables:
    """The views of some runs. A query that every run needs is run once, for all of them."""

    def __init__(
        self,
        connection: Connection,
        definitions: Callable[[Collection[str]], str],
        run_ids: Collection[str],
    ) -> None:
        """`definitions` gives the SQL that defines some views."""
        self._connection, self._definitions = connection, definitions
        self.run_ids = run_ids
        self._defined: set[str] = set()
        self._by_run: dict[tuple[type, str], dict[str, list[Any]] | None] = {}

    def execute(self, query: str, parameters: dict[str, object] | None = None) -> Connection:
        views = views_in(query)
        if not views <= self._defined:
            self._connection.execute(self._definitions(views))
            self._defined |= views
        return self._connection.execute(query, parameters)

    def _read(self, kind: type[T], source: str, run_ids: Collection[str]) -> dict[str, list[T]]:
        columns = ", ".join(f'"{field.name}"' for field in fields(kind))
        table = source if source.isidentifier() else f"({source})"
        ids = ", ".join(map(literal, run_ids))
        query = f"SELECT run_id, {columns} FROM {table} WHERE run_id IN ({ids}) ORDER BY ALL"
        found = defaultdict(list)
        for run_id, *values in self.execute(query).fetchall():
            found[run_id].append(kind(*values))
        return found

    def rows(self, kind: type[T], source: str, run_id: str) -> list[T]:
        if (kind, source) not in self._by_run:
            # One run's odd values must not cost the others their findings: then each is read alone.
            self._by_run[kind, source] = None
            with suppress(duckdb.Error):
                self._by_run[kind, source] = self._read(kind, source, self.run_ids)
        found = self._by_run[kind, source]
        return (self._read(kind, source, [run_id]) if found is None else found)[run_id]


class RunTables:
    def __init__(self, batch: BatchTables, run_id: str) -> None:
        self._batch, self.run_id = batch, run_id

    def rows(self, kind: type[T], source: str) -> list[T]:
        """The run's rows in a view, or in a query that has `run_id`, in the order of their fields.

        `kind` is a dataclass, whose fields name the columns. This is the cheap way to look at every
        run, if it gives no more than a few rows for each thread.
        """
        return self._batch.rows(kind, source, self.run_id)

    def query(self, kind: type[T], query: str, **parameters: object) -> list[T]:
        """For a closer look at a run that has a trouble. In the query, $run is its id."""
        result = self._batch.execute(query, parameters | {"run": self.run_id})
        return list(typed_rows(result, kind))

    @cached_property
    def row(self) -> RunRow:
        return self.rows(RunRow, "runs")[0]

    @cached_property
    def hosts(self) -> dict[str, Host]:
        return {row.host: row for row in self.rows(Host, "hosts")}

    @cached_property
    def ranks(self) -> list[Rank]:
        """Those that can be judged. No rule is given a run that has none."""
        return self.rows(Rank, _RANKS)

    @cached_property
    def runtime_s(self) -> float:
        return max(rank.runtime_s for rank in self.ranks)

    @cached_property
    def most_work_s(self) -> float:
        return max(rank.work_s for rank in self.ranks)

    @cached_property
    def uneven_s(self) -> float:
        """What an even load would save."""
        return self.most_work_s - fmean(rank.work_s for rank in self.ranks)

    @cached_property
    def cores(self) -> int:
        """Those that its ranks kept busy."""
        return sum(rank.cores for rank in self.ranks)

    @cached_property
    def uses_mpi(self) -> bool:
        return bool(self.row.mpi_library) or any(rank.mpi_s for rank in self.ranks)

    @property
    def noun(self) -> str:
        """What its ranks are called."""
        return "rank" if self.uses_mpi else "task"

    def name_ranks(self, ranks: Iterable[int]) -> str:
        return name_ranks(ranks).replace("rank", self.noun)

    def share(self, cost_s: float) -> str:
        return f"{percent(cost_s, self.row.elapsed_s)} of the run"

    def is_notable(self, cost_s: float) -> bool:
        return cost_s >= max(NOTABLE_S, NOTABLE_SHARE * self.runtime_s)

    def is_large(self, cost_s: float, share: float = LARGE_SHARE) -> bool:
        """For what nearly every job does a little, as it starts or ends."""
        return cost_s >= max(LARGE_S, share * self.row.elapsed_s)
