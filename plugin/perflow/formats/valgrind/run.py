"""`perflow valgrind`, as each rank runs it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from perflow.collect.snapshot import VALGRIND_MARK
from perflow.collect.step import derive_run_id
from perflow.errors import PerFlowError, UsageError
from perflow.foreground import run_in_foreground
from perflow.proc import stat_of
from perflow.store.paths import Store
from perflow.store.schema import Row

_RANKS = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_LAUNCHERS = re.compile(r"srun|(mpirun|mpiexec|orterun|prterun)(\.\w+)?")
# A user's own options come later, and win.
_DEFAULTS = {"memcheck": ["--num-callers=40", "--keep-debuginfo=yes"], "dhat": ["--num-callers=40"]}


def parse_ranks(text: str) -> list[range]:
    spans = [
        re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", p) for p in text.split(",")
    ]
    ranks = [range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans if span]
    if len(ranks) < len(spans) or not all(ranks):
        raise UsageError(f'--ranks is "{text}". Give ranks such as 0 or 0,4-7.')
    return ranks


def own_rank() -> int:
    return next((int(os.environ[n]) for n in _RANKS if os.environ.get(n, "").isdecimal()), 0)


def _launch(variables: Mapping[str, str]) -> list[str | None]:
    """What all the ranks of one launch have, and no other launch."""
    job = [variables.get(f"SLURM_{name}") for name in ("CLUSTER_NAME", "JOB_ID", "RESTART_COUNT")]
    if "OMPI_COMM_WORLD_RANK" in variables:
        names = "PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "OMPI_MCA_orte_hnp_uri"
        return [*job, *map(variables.get, names)]
    if "HYDI_CONTROL_FD" in variables or "MPI_LOCALRANKID" in variables:
        # MPICH's mpirun names no launch, so each node's proxy stands for it.
        proxy = stat_of(os.getppid())
        return [*job, os.uname().nodename, str(proxy.started_ticks if proxy else os.getppid())]
    if "SLURM_STEP_ID" in variables:
        return [*job, *(variables.get(f"SLURM_{name}") for name in ("STEP_ID", "SRUN_COMM_PORT"))]
    return [os.urandom(16).hex()]


def _facts(run_id: str, started_ns: int) -> Row:
    variables = os.environ
    facts: Row = {"run_id": run_id, "started_ns": started_ns}
    facts["host"] = variables.get("SLURMD_NODENAME") or os.uname().nodename
    if variables.get("SLURM_JOB_ID", "").isdecimal():
        facts |= {
            "job_id": int(variables["SLURM_JOB_ID"]),
            "step_id": variables.get("SLURM_STEP_ID", "batch"),
        }
        facts |= {
            "cluster": variables.get("SLURM_CLUSTER_NAME"),
            "restart": int(variables.get("SLURM_RESTART_COUNT", 0)),
        }
    return facts


def check_command(command: Sequence[str]) -> None:
    if _LAUNCHERS.fullmatch(name := os.path.basename(command[0])):
        raise UsageError(
            f"that would check {name} itself. Write: {name} … perflow valgrind -- ./app"
        )
    if not shutil.which("valgrind"):
        raise PerFlowError("there is no valgrind on PATH. Install it, or load its module.")


def run_valgrind(
    tool: str, options: Sequence[str], command: Sequence[str], folder: Path | None
) -> tuple[int, str, Path]:
    """Returns the exit code, the run's id, and the folder that has Valgrind's own files."""
    rank, run_id = own_rank(), derive_run_id("valgrind", tool, *_launch(os.environ))
    folder = (folder or Path(f"valgrind.{run_id}")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    name = f"{tool}.out.rank{rank}"
    earlier = {path: path.stat().st_mtime_ns for path in folder.glob(f"{name}.*")}
    target = str(folder / name).replace("%", "%%") + ".%p"
    where = (
        ["--xml=yes", f"--xml-file={target}"]
        if tool == "memcheck"
        else [f"--{tool}-out-file={target}"]
    )
    preloads = re.split("[ :]", os.environ.get("LD_PRELOAD", ""))
    environment = os.environ | {
        "LD_PRELOAD": ":".join(each for each in preloads if each and "libperflow_" not in each),
        VALGRIND_MARK: f"{tool} {rank}",
    }
    words = [
        "valgrind",
        f"--tool={tool}",
        "-q",
        *_DEFAULTS.get(tool, ()),
        *options,
        *where,
        *command,
    ]
    ended = run_in_foreground(words, environment)

    from perflow.formats.valgrind.store import read_file, write_files

    paths = [
        path
        for path in sorted(folder.glob(f"{name}.*"))
        if path.stat().st_size and earlier.get(path) != path.stat().st_mtime_ns
    ]
    if not paths:
        error = PerFlowError("Valgrind left no results, so nothing is stored. Its reason is above.")
        error.exit_code = ended.exit_code or 1
        raise error
    files = [read_file(tool, path) for path in paths]
    write_files(Store.locate().own, f"rank{rank}", _facts(run_id, ended.started_ns), files)
    return ended.exit_code, run_id, folder
