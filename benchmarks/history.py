"""What the store costs at scale: a long history, a wide run, and the bytes of a sample."""

import math
import os
import random
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import perflow
from browser import load_times
from figures import MELT, Figure
from perflow.grammar import probe_event
from perflow.store import log
from perflow.store.paths import Store, UserFolder
from synthetic import PERFLOW, Model

_USERS, _RUNS_EACH = 500, 200
_FIRST_UID = 200_000


def _add_user(model: Model, store: Store, number: int) -> None:
    """The first is the caller. Only root can give the others owners of their own."""
    uid = _FIRST_UID + number
    folder = UserFolder(store.root / str(uid)) if number else store.own
    model.add_history(folder, _RUNS_EACH, 2 + number % 5)
    if number and os.geteuid() == 0:
        for path in (folder.path, *folder.path.rglob("*")):
            os.chown(path, uid, -1)


def _cost(store: Store, *arguments: str) -> tuple[float, float]:
    """A command's wall seconds, and the peak MB of its largest process."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    environment = os.environ | {"PERFLOW_STORE": str(store.root)}
    with subprocess.Popen([*PERFLOW, *arguments], env=environment, stdout=quiet, stderr=quiet) as p:
        _, status, usage = os.wait4(p.pid, 0)
    if status:
        raise RuntimeError(f"perflow {' '.join(arguments)} failed on {store.root}")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


class Scale:
    def __init__(self, folder: Path, rounds: int) -> None:
        self._folder, self._rounds = folder, rounds

    @cached_property
    def _model(self) -> Model:
        return Model(self._folder)

    def _commands(self, store: Store, label: str, *others: tuple[str, float]) -> Iterator[Figure]:
        for words, at_most in (("list", 1), ("report", 1), ("diff last~1 last", 1), *others):
            seconds = [_cost(store, *words.split())[0] for _ in range(self._rounds)]
            yield Figure(f"{label}: {words}", seconds, "s", at_most)

    def history(self) -> Iterator[Figure]:
        store = Store(self._folder / "history")
        if not store.root.exists():
            with ProcessPoolExecutor() as pool:
                list(pool.map(partial(_add_user, self._model, store), range(_USERS), chunksize=25))
        with perflow.connect(store.root) as connection:
            query = "SELECT count(DISTINCT run_id), count(*), max(run_id) FROM functions"
            ((runs, functions, stranger),) = connection.execute(query).fetchall()
        yield Figure(f"functions in each of {runs:,} runs", [functions / runs], "")
        others = (f"report {stranger}", 1), ("list --all", 1), ("sql --name functions", 2)
        yield from self._commands(store, f"{runs:,} runs, as staff", *others)

    def growth(self) -> Iterator[Figure]:
        """One user's history. Each size is reached in batches, and then single runs are added."""
        store, chance = Store(self._folder / "growth"), random.Random(0)
        shutil.rmtree(store.root, ignore_errors=True)
        runs, times = 0, []
        for size in (100, 1000, 10_000, 100_000):
            self._model.add_history(store.own, size - runs, max(10, (size - runs) // 1000))
            seconds, files = [], []
            for _ in range(20):
                seconds.append(self._model.publish(store.own, 1, chance, time.time()))
                files.append(len(log.read(store.own).files))
            runs = size + len(seconds)
            times.append(seconds)
            yield Figure(f"one user's {size:,} runs: publishing another", seconds, "s")
            yield Figure(f"one user's {size:,} runs: table files", files, "")
            yield Figure("  over log2 of the runs", [n / math.log2(size) for n in files], "")
        ratios = [last / first for first, last in zip(times[0], times[-1], strict=True)]
        yield Figure("publishing after 100,000 runs / after 100", ratios, "")
        yield from self._commands(store, "one user's 100,000 runs")

    def ranks(self) -> Iterator[Figure]:
        costs: dict[int, list[tuple[float, float]]] = {1000: [], 10_000: []}
        for _ in range(min(self._rounds, 3)):
            for ranks, found in costs.items():
                store = Store(self._folder / f"ranks{ranks}")
                shutil.rmtree(store.root, ignore_errors=True)
                self._model.deliver_wide_run(store.own, ranks)
                found.append(_cost(store, "process"))
        for ranks, found in costs.items():
            yield Figure(f"processing {ranks:,} ranks: time", [each[0] for each in found], "s")
            yield Figure(f"processing {ranks:,} ranks: memory", [m for _, m in found], "MB", 2000)
        ratios = [large[0] / small[0] for small, large in zip(*costs.values(), strict=True)]
        yield Figure("10,000 ranks / 1,000 ranks", ratios, "", 12)

    def page(self) -> Iterator[Figure]:
        store, path = Store(self._folder / "ranks10000"), self._folder / "wide.html"
        if not store.root.exists():
            self._model.deliver_wide_run(store.own, 10_000)
            _cost(store, "process")
        made_s, _ = _cost(store, "report", "--html", str(path))
        yield Figure("the page of 10,000 ranks: making it", [made_s], "s")
        yield Figure("the page of 10,000 ranks: its size", [path.stat().st_size / 1e6], "MB", 10)
        usable_s, drawn_s = zip(*load_times(path, self._rounds), strict=True)
        yield Figure("  until its flame graph can be used", usable_s, "s", 2)
        yield Figure("  until every chart is drawn", drawn_s, "s")

    def bytes(self) -> Iterator[Figure]:
        """All that a minute of LAMMPS leaves in the store, but for the binaries."""
        script = self._folder / "in.minute"
        script.write_text(MELT.read_text().replace("run\t\t250", "timer timeout 60\nrun 10000000"))
        events = [e for e in ("cycles", "instructions", "l1dcm") if not probe_event(e).errno]
        for counted in ([], events or ["task-clock", "cpu-clock", "page-faults"]):
            store = Store(self._folder / f"bytes{len(counted)}")
            shutil.rmtree(store.root, ignore_errors=True)
            spec = ",".join(counted) or "PAPI_DP_OPS"  # always unavailable, so nothing is counted
            lammps = "mpirun.openmpi", "-n", "2", "lmp", "-in", str(script), "-log", "none"
            _cost(store, "run", "-e", spec, "--", *lammps)
            with perflow.connect(store.root) as connection:
                ((samples,),) = connection.execute("SELECT samples FROM runs").fetchall()
            sizes = [
                sum(path.stat().st_size for path in folder.rglob("*.*") if path.is_file())
                for folder in (store.own.nodes, store.own.tables, store.own.log)
            ]
            what = f"a minute of LAMMPS, {len(counted)} events counted"
            yield Figure(f"{what}: a sample", [sum(sizes) / samples], "B", 10 + 3 * len(counted))
            yield Figure("  of that, in its node file", [sizes[0] / samples], "B")
