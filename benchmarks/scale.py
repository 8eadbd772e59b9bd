"""What the store costs at scale: a long history, a wide run, and the bytes of a sample."""

import math
import random
import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import perflow
from bench import MPIRUN, Bench, Cost
from browser import load_times
from endings import lammps_for
from figures import Figure, ratios
from perflow.analysis.named_queries import named_queries
from perflow.grammar import probe_event
from perflow.resources import runtime_library
from perflow.store import log
from perflow.store.paths import Store
from perflow.store.segments import read_runs
from site_history import Shape, add_user
from synthetic import Model
from workloads import build_small_ones

_model = cache(Model)


def site_store(bench: Bench, shape: Shape) -> Store:
    store = Store(bench.folder / f"site{shape.runs}")
    if not store.root.exists():
        with ProcessPoolExecutor() as pool:
            add = partial(add_user, _model(bench), store, shape)
            list(pool.map(add, range(shape.users), chunksize=5))
    return store


def _commands(bench: Bench, store: Store, label: str, *more: tuple[str, float]) -> Iterator[Figure]:
    for words, at_most in (("list", 1), ("report", 1), ("diff last~1 last", 1), *more):
        seconds = [bench.perflow(store.root, *words.split()).wall_s for _ in range(bench.rounds)]
        yield Figure(f"{label}: {words}", seconds, "s", at_most)


def _tenfold(
    what: str,
    usual: list[Cost],
    large: list[Cost],
    most_memory: float = 10,
    most_s: float | None = None,
) -> Iterator[Figure]:
    for measure, unit, at_most in (("wall_s", "s", 10), ("peak_mb", "MB", most_memory)):
        before, after = ([getattr(cost, measure) for cost in each] for each in (usual, large))
        yield Figure(what, after, unit, most_s if unit == "s" else None)
        yield Figure("  over a tenth of that size", ratios(after, before), "", at_most)


def history(bench: Bench) -> Iterator[Figure]:
    store = site_store(bench, Shape(500, 100_000, 30))
    with perflow.connect(store.root) as connection:
        query = "SELECT count(DISTINCT run_id), count(*), max(run_id) FROM functions"
        ((runs, functions, stranger),) = connection.execute(query).fetchall()
    yield Figure(f"functions in each of {runs:,} runs", [functions / runs], "")
    more = (f"report {stranger}", 1), ("list --all", 1), ("sql --name functions", 2)
    yield from _commands(bench, store, f"{runs:,} runs, as staff", *more)


def million(bench: Bench) -> Iterator[Figure]:
    """A year of a site in automatic mode. The caller is its tenth heaviest user, and staff."""
    store = site_store(bench, Shape(2000, 1_000_000, 365))
    app = statistics.mode(read_runs(store.own, ["app"])["app"].to_pylist())
    yield from _commands(bench, store, "a million runs", (f"history {app}", 1), ("efficiency", 1))
    for days, at_most in ((30, 2), (365, 10)):
        commands = {
            name: ["sql", "--name", name, "-p", f"days={days}"]
            + (["-p", "library=lib7.so"] if name == "library" else [])
            for name in named_queries()
        }
        for name, words in (
            commands | {"site status": ["site", "status", "--days", str(days)]}
        ).items():
            costs = [bench.perflow(store.root, *words) for _ in range(min(bench.rounds, 3))]
            yield Figure(f"{days} days, as staff: {name}", [c.wall_s for c in costs], "s", at_most)
            yield Figure("  its memory", [cost.peak_mb for cost in costs], "MB", 2000)


def growth(bench: Bench) -> Iterator[Figure]:
    """One user's history. Each size is reached in batches, and then single runs are added."""
    store, chance, model = Store(bench.empty("growth")), random.Random(0), _model(bench)
    runs, times, queries = 0, [], []
    for size in (100, 1000, 10_000):
        model.add_history(store.own, size - runs, max(10, (size - runs) // 1000))
        seconds, files = [], []
        for _ in range(20):
            seconds.append(model.publish(store.own, 1, chance, time.time()))
            files.append(len(log.read(store.own).files))
        runs = size + len(seconds)
        times.append(seconds)
        query = "sql", "--name", "functions"
        queries.append([bench.perflow(store.root, *query) for _ in range(bench.rounds)])
        yield Figure(f"one user's {size:,} runs: publishing another", seconds, "s")
        yield Figure(f"one user's {size:,} runs: table files", files, "")
        yield Figure("  over log2 of the runs", [n / math.log2(size) for n in files], "")
    yield Figure("publishing after 10,000 runs / after 100", ratios(times[-1], times[0]), "")
    yield from _tenfold("a query over the functions of 10,000 runs", queries[-2], queries[-1])
    yield from _commands(bench, store, "one user's 10,000 runs")


def ranks(bench: Bench) -> Iterator[Figure]:
    costs: dict[int, list[Cost]] = {1000: [], 10_000: []}
    for _ in range(min(bench.rounds, 3)):
        for count, found in costs.items():
            store = Store(bench.empty(f"ranks{count}"))
            _model(bench).deliver_wide_run(store.own, count)
            found.append(bench.perflow(store.root, "process"))
    yield Figure("processing 1,000 ranks", [cost.wall_s for cost in costs[1000]], "s")
    yield from _tenfold("processing 10,000 ranks", costs[1000], costs[10_000], most_s=20)


def _collected_and_reported(bench: Bench, threads: int, seconds: float) -> list[tuple[Cost, Cost]]:
    spool = bench.empty("by-hand")
    variables = {"LD_PRELOAD": str(runtime_library()), "PERFLOW_OUTPUT_DIR": str(spool)}
    variables |= {"PERFLOW_SPEC": "freq=10000", "PERFLOW_SPOOL_KB": str(1 << 20)}
    bench.cost(build_small_ones(bench), "threads", threads, seconds, variables=variables)
    stores = (bench.empty("tenfold") for _ in range(bench.rounds))
    costs = [(bench.perflow(s, "import", spool), bench.perflow(s, "report")) for s in stores]
    shutil.rmtree(spool)
    return costs


def samples_and_threads(bench: Bench) -> Iterator[Figure]:
    """Collection's memory counts as flat if it grows by less than half."""
    for what, sizes in (
        ("1.2 million samples", ((2, 6), (2, 60))),
        ("1,000 threads", ((100, 0.01), (1000, 0.01))),
    ):
        usual, large = (_collected_and_reported(bench, *size) for size in sizes)
        for i, (stage, most_memory) in enumerate(
            (("collecting", 1.5), ("the first report of", 10))
        ):
            costs = ([each[i] for each in found] for found in (usual, large))
            yield from _tenfold(f"{stage} {what}", next(costs), next(costs), most_memory)


def page(bench: Bench) -> Iterator[Figure]:
    store, path = Store(bench.folder / "ranks10000"), bench.folder / "wide.html"
    if not store.root.exists():
        _model(bench).deliver_wide_run(store.own, 10_000)
        bench.perflow(store.root, "process")
    made = bench.perflow(store.root, "report", "--html", path)
    yield Figure("the page of 10,000 ranks: making it", [made.wall_s], "s")
    yield Figure("the page of 10,000 ranks: its size", [path.stat().st_size / 1e6], "MB", 10)
    usable_s, drawn_s = zip(*load_times(path, bench.rounds), strict=True)
    yield Figure("  until its flame graph can be used", usable_s, "s", 2)
    yield Figure("  until every chart is drawn", drawn_s, "s")


def bytes_of_a_sample(bench: Bench) -> Iterator[Figure]:
    """All that a minute of LAMMPS leaves in the store, but for the binaries."""
    events = [e for e in ("cycles", "instructions", "l1dcm") if not probe_event(e).errno]
    for counted in ([], events or ["task-clock", "cpu-clock", "page-faults"]):
        store = Store(bench.empty("bytes"))
        spec = ",".join(counted) or "PAPI_CA_SNP"  # always unavailable, so nothing is counted
        bench.perflow(store.root, "run", "-e", spec, "--", *MPIRUN, 2, *lammps_for(bench, 60))
        with perflow.connect(store.root) as connection:
            ((samples,),) = connection.execute("SELECT samples FROM runs").fetchall()
        sizes = [
            sum(path.stat().st_size for path in folder.rglob("*.*") if path.is_file())
            for folder in (store.own.nodes, store.own.tables, store.own.log)
        ]
        what = f"a minute of LAMMPS, {len(counted)} events counted"
        yield Figure(f"{what}: a sample", [sum(sizes) / samples], "B", 10 + 3 * len(counted))
        yield Figure("  of that, in its node file", [sizes[0] / samples], "B")
