"""The last of `perflow site check`: a real step, from srun to its samples in the store."""

import os
import re

from perflow.slurm.commands import run_slurm
from perflow.store import pending
from perflow.store.nodefile import NodeFile
from perflow.store.paths import Store, store_root

_WAIT_S = 10
_BUSY = "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done"
_LOG = "slurmd's log on that node says why."


def try_a_step(config: dict[str, str], node: str | None) -> tuple[str, str, str | None]:
    """A check's result, what it found, and any remedy. Without `node`: this one, or else any."""
    here = os.uname().nodename.partition(".")[0]
    if not node and run_slurm("sinfo", "-hN", "-o", "%N", "-n", here).stdout.strip():
        node = here
    folder = Store(store_root({**os.environ, "PERFLOW_STORE": ""}, config["store"])).own
    before = {run for _, run, _ in pending.markers(folder)}
    options = [f"--immediate={_WAIT_S}", "-n1", "--time=2", "--chdir=/", "--mpi=none"]
    options += ["--job-name=perflow-check", "--perflow", *([f"--nodelist={node}"] if node else [])]
    result = run_slurm("srun", *options, "/bin/sh", "-c", _BUSY, timeout_s=None)
    said = " ".join(result.stderr.split())
    if result.returncode:
        is_busy = re.search("busy|unavailable|Unable to contact", said)
        remedy = "Try again when Slurm has a node free, or choose one with --node."
        return (
            ("warning", f"No step could be started: {said}", remedy)
            if is_busy
            else ("failed", f"srun failed: {said}", _LOG)
        )
    for run in {run for _, run, _ in pending.markers(folder)} - before:
        for file in map(NodeFile, pending.node_paths(folder, run)):
            (step,) = file.rows("step")
            if step["job_name"] == "perflow-check" and (samples := len(file.table("sample"))):
                return "ok", f"A step on {step['host']} delivered {samples} samples.", None
    return "failed", f"A step ran, and no samples reached the store. {said}".strip(), _LOG
