"""What mode = auto costs a job, under a real Slurm, beside the same Slurm without the plugin."""

import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import perflow
from figures import HERE, MELT, Figure
from perflow.slurm.sandbox import sandbox
from perflow.store.paths import Store

_IDLE_S = 2


class Site:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder, self.environment = (
            folder,
            environment | {"PERFLOW_STORE": str(folder / "store")},
        )
        self._config = Path(environment["PERFLOW_CONFIG"])
        self._plugstack = self._config.with_name("plugstack.conf")
        self._texts = self._config.read_text(), self._plugstack.read_text()

    def srun(self, settings: str | None, *command: str) -> tuple[float, str]:
        """Its seconds and output. Without settings, Slurm has no plugin."""
        self._config.write_text(f"{self._texts[0]}mode = auto\n{settings or ''}\n")
        self._plugstack.write_text("" if settings is None else self._texts[1])
        began = time.monotonic()
        output = subprocess.check_output(
            ["srun", *command], env=self.environment, cwd=self.folder, text=True
        )
        return time.monotonic() - began, output

    def idle_true_s(self, settings: str | None) -> float:
        time.sleep(_IDLE_S)
        return self.srun(settings, "true")[0]

    def calls_a_second(self) -> float:
        """Of each rank of LAMMPS."""
        (self.folder / "in.melt").write_text(
            re.sub(r"(?m)^run\s+\d+", "run 4000", MELT.read_text())
        )
        self.srun("", "-n2", "--perflow=freq=100", "lmp", "-in", "in.melt", "-log", "none")
        query = "SELECT sum(calls) / any_value(ranks * elapsed_s) FROM mpi JOIN runs USING (run_id)"
        ((rate,),) = perflow.connect(self.folder / "store").sql(query).fetchall()
        return float(rate)


def automatic_figures(folder: Path, rounds: int, call_ns: float) -> Iterator[Figure]:
    subprocess.run(["cc", "-O2", HERE / "gaps.c", "-o", folder / "gaps"], check=True)
    with sandbox(1, Store(folder / "store"), "bench", ()) as environment:
        site = Site(folder, environment)
        added = [1000 * (site.idle_true_s("") - site.idle_true_s(None)) for _ in range(3 * rounds)]
        yield Figure("auto: added to `srun true` on an idle node", added, "ms", 20)
        calls = site.calls_a_second()
        yield Figure("auto: MPI calls of a LAMMPS rank", [calls], "/s")
        ways = {"no plugin": None, "auto": "", "auto with a counter": "auto_spec = task-clock"}
        for label, settings in ways.items():
            lost = [100 * float(site.srun(settings, "./gaps")[1]) for _ in range(rounds)]
            yield Figure(f"{label}: lost to samples", lost, "%")
            if settings is not None:
                total = statistics.median(lost) + 100 * calls * call_ns / 1e9
                yield Figure(f"{label}: LAMMPS, derived", [total], "%", 0.5)
