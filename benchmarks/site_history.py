"""A site's history, which varies as a real one does: in users, applications, sizes and functions.

Users and applications are as unequal as Zipf's law makes them. The tables that queries over many
runs read have rows for every run. The others, such as call paths, are read for one run at a time,
and hold copies of one real run. They have the newest 1,000 runs in each segment of the first two
users, and the newest one in any other, so that every folder has as many files as a real one.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from perflow.store import changes, extract, extraction
from perflow.store.paths import Store, UserFolder, make_folder
from synthetic import Model, repeated, with_columns

FIRST_UID = 200_000
_APPS, _LIBRARIES, _NODES, _ACCOUNTS = 600, 80, 1500, 150
_MOST_DETAILED = 1000
_KINDS = np.array(["imbalance", "idle_cores", "waiting", "sleep", "memory_request", "interpreter"])
_STATES = np.array(["COMPLETED", "FAILED", "TIMEOUT", "CANCELLED", "OUT_OF_MEMORY"])
# Of a setup: its nodes, and its ranks on each. Most jobs are small.
_SIZES = np.array([(1, 1), (1, 4), (1, 16), (2, 8), (4, 16), (16, 16)])
_SIZE_SHARES = 0.62, 0.2, 0.1, 0.05, 0.025, 0.005


@dataclass(frozen=True)
class Shape:
    users: int
    runs: int
    days: int

    def runs_of(self, user: int) -> int:
        """The first user is the site's tenth heaviest, and the second its heaviest."""
        weights = 1 / (np.arange(self.users) + 5.0)
        place = {0: 9, 1: 0, 9: 1}.get(user, user) if self.users > 9 else user
        return int(np.ceil(self.runs * weights[place] / weights.sum()))


def _zipf(chance: np.random.Generator, choices: int, count: int) -> Any:
    weights = 1 / np.arange(1, choices + 1)
    return chance.choice(choices, count, p=weights / weights.sum())


@cache
def _functions_of(app: int) -> tuple[Any, Any, Any]:
    """Names, modules and usual shares: its own code, and some of a few libraries'."""
    chance = np.random.default_rng(app)
    own = [(f"app{app}::Stage{n % 17}::step_{n}(int)", f"app{app}") for n in range(300)]
    names = own[: chance.integers(10, 300)]
    for library in np.unique(_zipf(chance, _LIBRARIES, 6)):
        used = np.unique(_zipf(chance, 400, 25))
        names += [(f"lib{library}_call_{n}", f"lib{library}.so") for n in used]
    shares = chance.permutation(1 / np.arange(1, len(names) + 1) ** 1.3)
    functions, modules = zip(*names, strict=True)
    return pa.array(functions), pa.array(modules), shares / shares.sum()


def _texts(form: str, numbers: Any) -> Any:
    distinct, places = np.unique(numbers, return_inverse=True)
    return pa.array([form.format(number) for number in distinct.tolist()]).take(places)


def _draw_runs(user: int, count: int, days: int) -> dict[str, Any]:
    """Columns of plain numbers, oldest first."""
    chance = np.random.default_rng(user)
    setups = 2 + int(count**0.5 / 2)
    apps = _zipf(chance, _APPS, 1 + setups // 3)[_zipf(chance, 1 + setups // 3, setups)]
    sizes = _SIZES[chance.choice(len(_SIZES), setups, p=_SIZE_SHARES)]
    setup, age = _zipf(chance, setups, count), np.sort(chance.random(count))[::-1]
    elapsed_s = chance.lognormal(6, 1.5, setups)[setup] * chance.normal(1, 0.03, count)
    slower_from = np.where(chance.random(setups) < 0.03, chance.random(setups), 0)
    elapsed_s *= np.where(age < slower_from[setup], 1.4, 1)
    return {
        "id": chance.integers(0, 1 << 60, count),
        "setup": setup,
        "app": apps[setup],
        "nodes": sizes[setup, 0],
        "ranks": sizes[setup].prod(axis=1),
        "first_node": chance.integers(0, _NODES, count),
        "started_us": ((time.time() - (age * (days - 1) + 0.01) * 86400) * 1e6).astype(np.int64),
        "elapsed_s": elapsed_s.round(3),
        "efficiency": (chance.uniform(0.3, 0.95, setups)[setup] * chance.normal(1, 0.02, count)),
        "state": chance.choice(len(_STATES), count, p=(0.86, 0.07, 0.03, 0.03, 0.01)),
    }


class _Segment:
    def __init__(self, model: Model, user: int, runs: dict[str, Any]) -> None:
        self._model, self._user, self._runs = model.summary, user, runs
        self._count, self._chance = len(runs["id"]), np.random.default_rng(runs["id"][0])
        self._ids = pa.array([f"r{number:015x}" for number in runs["id"].tolist()])

    def _rows(self, table: str, run: Any, **columns: Any) -> pa.Table:
        """A row for each entry of `run`, which is the model's first but for `columns`."""
        rows = self._model[table].take(np.zeros(len(run), np.int64))
        return with_columns(rows, run_id=self._ids.take(run), **columns)

    def _each(self, counts: Any) -> tuple[Any, Any]:
        """For so many rows of each run: a row's run, and its number there."""
        run = np.repeat(np.arange(self._count), counts)
        return run, np.arange(len(run)) - np.repeat(np.cumsum(counts) - counts, counts)

    def _of_runs(self) -> Iterator[tuple[str, pa.Table]]:
        runs, each = self._runs, np.arange(self._count)
        apps, inputs = _texts("app{}", runs["app"]), _texts("input{}.dat", runs["setup"])
        cpu_s = runs["elapsed_s"] * runs["ranks"] * runs["efficiency"]
        instants = dict.fromkeys(("started_at", "submitted_at", "stored_at"), runs["started_us"])
        sizes = dict.fromkeys(("ranks", "cpus_allocated", "job_cpus"), runs["ranks"])
        sizes |= dict.fromkeys(("nodes", "nodes_reported", "job_nodes"), runs["nodes"])
        yield "runs", self._rows(
            "runs", each, **instants, **sizes, app=apps, job_name=apps, command=inputs, cpu_s=cpu_s,
            kind=["step"] * len(each), step_id=["0"] * len(each), state=_STATES[runs["state"]],
            job_id=runs["started_us"] // 1000 % 10**9, elapsed_s=runs["elapsed_s"],
            arguments=pa.ListArray.from_arrays([*range(len(each) + 1)], inputs),
            account=[f"project{self._user % _ACCOUNTS}"] * len(each),
            time_limit_s=np.full(len(each), 86400), node_bytes=(400 * cpu_s).astype(np.int64),
        )  # fmt: skip
        yield "verdicts", self._rows(
            "verdicts", each, elapsed_s=runs["elapsed_s"], parallel_efficiency=runs["efficiency"],
            compute_s=runs["elapsed_s"] * runs["efficiency"], unused_cores=1 - runs["efficiency"],
        )  # fmt: skip
        yield "programs", self._rows("programs", each, program=apps, user_s=cpu_s)
        run, number = self._each(self._chance.poisson(1.2, self._count).clip(0, 4))
        kinds = _KINDS[(runs["setup"][run] + number) % len(_KINDS)]
        cost_s = runs["elapsed_s"][run] * self._chance.uniform(0.02, 0.3, len(run))
        messages = _texts(
            "One part of the run took {} s longer than it need have.", cost_s.astype(int)
        )
        findings = {"run_id": self._ids.take(run), "kind": kinds, "cost_s": cost_s}
        yield (
            "findings",
            pa.table(findings | dict.fromkeys(("message", "evidence", "next_step"), messages)),
        )

    def _of_ranks(self) -> Iterator[tuple[str, pa.Table]]:
        runs = self._runs
        run, number = self._each(runs["nodes"])
        hosts = _texts("n{:04}", (runs["first_node"][run] + number) % _NODES)
        yield "hosts", self._rows("hosts", run, host=hosts)
        run, rank = self._each(runs["ranks"])
        node = (runs["first_node"][run] + rank * runs["nodes"][run] // runs["ranks"][run]) % _NODES
        useful_s = (runs["elapsed_s"] * runs["efficiency"])[run] * np.where(node % 300, 1, 1.3)
        useful_s = (useful_s * self._chance.normal(1, 0.01, len(run))).round(6)
        placed = {"rank": rank, "host": _texts("n{:04}", node), "user_s": useful_s}
        yield "ranks", self._rows("ranks", run, **placed, elapsed_s=runs["elapsed_s"][run])
        yield "processes", self._rows("processes", run, **placed, process_id=rank)
        yield "rank_verdicts", self._rows("rank_verdicts", run, rank=rank, useful_s=useful_s)

    def _of_code(self) -> Iterator[tuple[str, pa.Table]]:
        runs, apps = self._runs, np.unique(self._runs["app"])
        functions, modules, shares = zip(*map(_functions_of, apps.tolist()), strict=True)
        counts, own = np.array([*map(len, shares)]), apps.searchsorted(runs["app"])
        run, number = self._each(counts[own])
        place = (np.cumsum(counts) - counts)[own[run]] + number
        cpu_s = (runs["elapsed_s"] * runs["ranks"] * runs["efficiency"])[run]
        # At 100 samples a second, a brief run never meets its lighter functions.
        self_s = self._chance.poisson(100 * cpu_s * np.concatenate(shares)[place]) / 100
        run, place, self_s = (column[self_s > 0] for column in (run, place, self_s))
        named = {"function": pa.concat_arrays(functions), "module": pa.concat_arrays(modules)}
        named = {column: names.take(place) for column, names in named.items()}
        yield "functions", self._rows("functions", run, **named, self_s=self_s, total_s=self_s)
        used = pa.table({"run": run, "module": named["module"], "self_s": self_s})
        used = used.group_by(["run", "module"], use_threads=False).aggregate([("self_s", "sum")])
        module = used["module"].combine_chunks()
        yield "modules", self._rows(
            "modules", used["run"].to_numpy(), module=module, path=module, self_s=used["self_s_sum"]
        )  # fmt: skip

    def tables(self) -> dict[str, pa.Table]:
        tables = dict([*self._of_runs(), *self._of_ranks(), *self._of_code()])
        detailed = self._ids[-_MOST_DETAILED if self._user < 2 else -1 :]
        for name in self._model.keys() - tables.keys():
            rows, copy = repeated(self._model[name], len(detailed))
            tables[name] = with_columns(rows, run_id=detailed.take(copy))
        return tables


def _cuts(count: int) -> list[int]:
    """Compaction leaves each segment about three times as large as all the newer ones together."""
    newer = [count // 4**level for level in range(12) if count // 4**level >= 4]
    return [*(count - each for each in newer or [count]), count]


def add_user(model: Model, store: Store, shape: Shape, user: int) -> None:
    """The first is the caller. Only root can give the others owners of their own."""
    folder = UserFolder(store.root / str(FIRST_UID + user)) if user else store.own
    make_folder(folder.path)
    runs = _draw_runs(user, count := shape.runs_of(user), shape.days)

    def prepare(change: changes.TableChange) -> None:
        for first, end in pairwise(_cuts(count)):
            part, name = {key: runs[key][first:end] for key in runs}, os.urandom(8).hex()
            for table, rows in _Segment(model, user, part).tables().items():
                change.write(name, table, [rows])

    changes.commit(folder, prepare)
    # Only a folder that its group can read gets an extract. This store has no staff group, so a
    # commit makes the folder private, and it must be opened afterwards.
    folder.path.chmod(0o750)
    extraction.refresh(folder)
    if not extract.current(folder):
        raise RuntimeError(f"{folder.path} got no extract")
    if user and os.geteuid() == 0:
        for path in (folder.path, *folder.path.rglob("*")):
            os.chown(path, FIRST_UID + user, -1)
