"""A real Slurm of one node, in which the plugin and its settings can change from step to step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench import Bench, Cost
from perflow.slurm.sandbox import sandbox
from perflow.store.paths import Store

AUTOMATIC = "mode = auto\nmin_seconds = 0"
# Open MPI's ranks wait as on a real cluster, where each has a CPU of its own.
SPINNING = {"OMPI_MCA_btl": "self,vader", "OMPI_MCA_mpi_yield_when_idle": "0"}


class Cluster:
    def __init__(self, bench: Bench, store: Path, environment: dict[str, str]) -> None:
        self._bench, self.store = bench, store
        self._environment = environment | {"PERFLOW_STORE": str(store)}
        self._config = Path(environment["PERFLOW_CONFIG"])
        self._plugstack = self._config.with_name("plugstack.conf")
        self._texts = self._config.read_text(), self._plugstack.read_text()

    def srun(self, settings: str | None, *words: object, **variables: str) -> Cost:
        """Without settings, Slurm has no plugin."""
        self._config.write_text(f"{self._texts[0]}{settings or ''}\n")
        self._plugstack.write_text("" if settings is None else self._texts[1])
        return self._bench.cost("srun", *words, variables=self._environment | variables)

    def settle(self) -> None:
        """Until no collector is at work: an automatic step does not wait for its own."""
        deadline = time.monotonic() + 60
        while (
            any(self._config.parents[1].glob("spool/*/*/step.facts"))
            and time.monotonic() < deadline
        ):
            time.sleep(0.1)


@contextmanager
def cluster(bench: Bench) -> Iterator[Cluster]:
    store = bench.empty("store")
    with sandbox(1, Store(store), "bench", ()) as environment:
        yield Cluster(bench, store, environment)
