"""What every benchmark is given: a folder, its rounds, and ways to build, launch and time."""

import ctypes.util
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from figures import HERE
from perflow.proc import seccomp_filters
from perflow.resources import runtime_library

PERFLOW = str(Path(sys.executable).with_name("perflow"))
MPIRUN = "mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "-n"
SAYS_ITS_TIMES = (
    *("bash", "-c"),
    'echo began $EPOCHREALTIME; "$@" >/dev/null; echo ended $EPOCHREALTIME',
    "-",
)
_MELT = Path("/usr/share/lammps/examples/melt/in.melt")


@dataclass(frozen=True)
class Cost:
    """Of a command and all that it waits for."""

    wall_s: float
    cpu_s: float
    output: str
    peak_mb: float = math.nan  # of its largest process; only `Bench.perflow` measures it


def perf_record(hz: int, data: str = "perf.data") -> list[str]:
    return ["perf", "record", "-N", "-F", str(hz), "--call-graph", "dwarf", "-o", data]


def gperftools(hz: int) -> list[str]:
    library = ctypes.util.find_library("profiler")
    if not library:
        raise FileNotFoundError("gperftools' libprofiler")
    return ["env", f"LD_PRELOAD={library}", "CPUPROFILE=gperf.out", f"CPUPROFILE_FREQUENCY={hz}"]


@dataclass(frozen=True)
class Bench:
    folder: Path
    rounds: int

    def build(self, name: str, *flags: str, compiler: str = "cc") -> str:
        program = str(self.folder / name)
        command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", str(HERE / f"{name}.c"), "-o", program]
        subprocess.run([*command, *flags], check=True)
        return program

    def empty(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        return self.folder / name

    def environment(self, spec: str | None) -> dict[str, str]:
        """As the plugin sets it, with an empty spool. Without a SPEC, nothing is preloaded."""
        variables = {"PERFLOW_SPOOL_DIR": str(self.empty("spool"))}
        variables["PERFLOW_SECCOMP_FILTERS"] = f"{seccomp_filters():05}"
        if spec is not None:
            variables |= {"LD_PRELOAD": str(runtime_library()), "PERFLOW_SPEC": spec}
        return variables

    def lammps(self, run: str, cells: int = 10) -> list[str]:
        """Debian's melt example, with another `run` line and 4 atoms in each of cells cubed."""
        text = re.sub(r"(?m)^run\s+\d+", run, _MELT.read_text())
        (self.folder / "in.melt").write_text(text.replace("0 10", f"0 {cells}"))
        return ["lmp", "-in", "in.melt", "-log", "none"]

    def cost(self, *command: object, variables: Mapping[str, str] | None = None) -> Cost:
        words = [str(word) for word in command]
        with open(self.folder / "output", "w+", errors="replace") as output:
            began = time.perf_counter()
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | dict(variables or {})
            with subprocess.Popen(
                words, env=environment, cwd=self.folder, stdout=output, stderr=output
            ) as process:
                _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - began
            output.seek(0)
            text = output.read(1 << 24)
        if status:
            raise RuntimeError(f"{' '.join(words)} failed: {text[-2000:]}")
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, text)

    def perflow(self, store: Path, *arguments: object) -> Cost:
        # A child's peak starts from its parent's, so it takes a small parent to measure it.
        timed = "time", "--format=%M", "--output", (peak := self.folder / "peak")
        cost = self.cost(*timed, PERFLOW, *arguments, variables={"PERFLOW_STORE": str(store)})
        return replace(cost, peak_mb=int(peak.read_text()) * 1024 / 1e6)

    def numbers(self, spec: str | None, *command: object) -> list[float]:
        output = self.cost(*command, variables=self.environment(spec)).output
        return [float(word) for word in output.split()]


def said(name: str, output: str) -> list[float]:
    """The numbers that a program printed after `name`."""
    return [float(value) for value in re.findall(rf"\b{name} (\S+)", output)]
