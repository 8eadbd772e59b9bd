"""What the runtime costs a program, each figure beside its peer from the same run."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from automatic import automatic_figures
from figures import HERE, MELT, Figure
from heap import heap_figures
from history import Scale
from perflow.collect.host import host_facts
from perflow.grammar import probe_event
from perflow.resources import runtime_library


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds
        self.spool = folder / "spool"
        for name in ("handler", "brief"):
            source = HERE / f"{name}.c"
            subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", source, "-o", folder / name], check=True)

    def environment(self, spec: str | None) -> dict[str, str]:
        """As the plugin sets it, with an empty spool. Without a SPEC, nothing is preloaded."""
        shutil.rmtree(self.spool, ignore_errors=True)
        self.spool.mkdir()
        environment = os.environ | {"PERFLOW_SPOOL_DIR": str(self.spool)}
        if spec is not None:
            environment |= {"LD_PRELOAD": str(runtime_library()), "PERFLOW_SPEC": spec}
        return environment

    def numbers(self, spec: str | None, name: str, *arguments: object) -> list[float]:
        command = [str(self.folder / name), *map(str, arguments)]
        return [
            float(word)
            for word in subprocess.check_output(command, env=self.environment(spec)).split()
        ]

    def handler(self) -> Iterator[Figure]:
        """The mean includes the slow paths: new rules, new pages, and the periodic review."""
        for label, spec, at_most in (
            ("default SPEC", "", 2),
            ("reading a counter too", "task-clock", None),
        ):
            means, medians = [], []
            for _ in range(self.rounds):
                floor = self.numbers(spec, "handler", 30, "empty")[1]
                mean, median = self.numbers(spec, "handler", 30)
                means.append((mean - floor) / 1000)
                medians.append((median - floor) / 1000)
            yield Figure(f"Handler at 30 frames, {label}: mean", means, "µs", at_most)
            yield Figure(f"Handler at 30 frames, {label}: median", medians, "µs")

    def _added_ms(self, count: int, pause_ms: int) -> list[float]:
        times = self.numbers(None, "brief", "spawn", count, pause_ms, runtime_library())
        return [(ours - plain) / 1e6 for plain, ours in zip(times[::2], times[1::2], strict=True)]

    def start(self) -> Iterator[Figure]:
        yield Figure(
            "Added to a process's start and exit, cold", self._added_ms(self.rounds, 2000), "ms"
        )
        command = [str(self.folder / "brief"), "hold"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout
            holder.stdout.readline()
            added = [statistics.median(self._added_ms(200, 0)) for _ in range(self.rounds)]
        yield Figure("Added to a process's start and exit, perf events in use", added, "ms", 2)

    def memory(self) -> Iterator[Figure]:
        for label, spec, seconds, depth in (
            ("few call paths, 2 s", "", 2, 4),
            ("table of paths full, 20 s at 10 kHz", "freq=10000", 20, 30),
        ):
            (plain,) = self.numbers(None, "brief", "memory", 0.2, depth)
            (ours,) = self.numbers(spec, "brief", "memory", seconds, depth)
            yield Figure(f"Added resident memory, {label}", [(ours - plain) * 1024 / 1e6], "MB", 8)

    def _added_to_mpi(self, spec: str | None, *launcher: str) -> list[list[float]]:
        """For each loop of mpi_calls.c, its figure in each round."""
        build = [
            "mpicc.openmpi",
            "-O2",
            "-D_GNU_SOURCE",
            str(HERE / "mpi_calls.c"),
            "-o",
            "mpi_calls",
        ]
        subprocess.run(build, cwd=self.folder, check=True)
        rounds = []
        for _ in range(self.rounds):
            shutil.rmtree(self.folder / "mpi_calls_trace", ignore_errors=True)
            # The spool has room for the event of each call, so `waits` is measured at full cost.
            room = {"PERFLOW_SPOOL_KB": str(512 << 10)} if spec == "waits" else {}
            output = subprocess.check_output(
                [*launcher, "./mpi_calls"],
                env=self.environment(spec) | room | {"OMPI_MCA_btl": "self"},
                cwd=self.folder,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            rounds.append([float(value) for value in re.findall(r"added (\S+)", output)])
        return [list(values) for values in zip(*rounds, strict=True)]

    def mpi(self) -> Iterator[Figure]:
        loops = {"MPI_Test": 25, "MPI_Iprobe": 25, "Send, Recv": 60, "Irecv, Isend, Wait": 60}
        ours, waits = self._added_to_mpi(""), self._added_to_mpi("waits")
        theirs = self._added_to_mpi(None, "eztrace", "-t", "openmpi")
        for i, (loop, at_most) in enumerate(loops.items()):
            yield Figure(f"Added to each of {loop}: PerFlow", ours[i], "ns", at_most)
            yield Figure(f"Added to each of {loop}: PerFlow with waits", waits[i], "ns")
            yield Figure(f"Added to each of {loop}: EZTrace", theirs[i], "ns")
            ratios = [a / b for a, b in zip(ours[i], theirs[i], strict=True)]
            yield Figure(f"Added to each of {loop}: PerFlow / EZTrace", ratios, "", 1)

    def auto(self) -> Iterator[Figure]:
        call_ns = max(map(statistics.median, self._added_to_mpi("")))
        return automatic_figures(self.folder, self.rounds, call_ns)

    def _cost(self, command: list[str], spec: str | None) -> tuple[float, float]:
        """CPU and wall seconds, of the command and all that it starts."""
        environment = self.environment(spec)
        before = os.times()
        subprocess.run(
            command, env=environment, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )
        spent = [after - earlier for after, earlier in zip(os.times(), before, strict=True)]
        return spent[2] + spent[3], spent[4]

    def heap(self) -> Iterator[Figure]:
        return heap_figures(self.folder, self.rounds, self.environment)

    def lammps(self) -> Iterator[Figure]:
        (self.folder / "in.melt").write_text(
            re.sub(r"(?m)^run\s+\d+", "run 2000", MELT.read_text())
        )
        lammps = ["lmp", "-in", "in.melt", "-log", "none"]
        perf = [
            "perf",
            "record",
            "-q",
            "-N",
            "-F",
            "1000",
            "--call-graph",
            "dwarf",
            "-o",
            "perf.data",
        ]
        rounds = []
        for _ in range(2 * self.rounds + 1):
            (self.folder / "perf.data").unlink(missing_ok=True)
            rounds.append(
                [
                    self._cost(lammps, None),
                    self._cost(lammps, ""),
                    self._cost([*perf, "--", *lammps], None),
                ]
            )
        for index, kind in enumerate(("CPU", "wall")):
            plain, ours, theirs = ([costs[i][index] for costs in rounds] for i in range(3))
            for label, over, under, at_most in (
                ("PerFlow / plain", ours, plain, None),
                ("perf record / plain", theirs, plain, None),
                ("PerFlow / perf record", ours, theirs, 1),
            ):
                ratios = [a / b for a, b in zip(over, under, strict=True)]
                yield Figure(f"LAMMPS at 1 kHz, {kind} time: {label}", ratios, "", at_most)


def main() -> None:
    names = ["handler", "start", "memory", "mpi", "lammps", "auto", "heap"]
    names += ["history", "growth", "ranks", "page", "bytes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder to leave the stores in, and reuse")
    arguments = parser.parse_args()
    host = host_facts()
    source = next((e for e in ("cycles", "task-clock") if not probe_event(e).errno), "cpu-timer")
    print(
        f"{host['cpu_model']}, {os.cpu_count()} CPUs, Linux {host['kernel']}, sampling on {source}"
    )
    with tempfile.TemporaryDirectory(prefix="perflow-bench-") as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        benches = Bench(folder, arguments.rounds), Scale(folder, arguments.rounds)
        for name in arguments.only:
            (measure,) = (getattr(bench, name) for bench in benches if hasattr(bench, name))
            for figure in measure():
                print(figure, flush=True)


if __name__ == "__main__":
    main()
