"""The last of `perflow site check`: a real step, from srun to its samples in the store."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

from perflow.config import site_config
from perflow.site.sweep import run_as
from perflow.slurm.commands import run_slurm
from perflow.store import pending
from perflow.store.nodefile import NodeFile
from perflow.store.paths import Store, store_root
from perflow.store.tally import REPORTER

_WAIT_S = 10
_LONGEST_TRIAL_S = 240
_BUSY = "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done"
_LOG = "slurmd's log on that node says why."


def try_a_step(
    config: dict[str, str], node: str | None, *, keeps_run: bool = True
) -> tuple[str, str, str | None]:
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
                if not keeps_run:
                    pending.remove_node_files(folder, run)
                return "ok", f"A step on {step['host']} delivered {samples} samples.", None
    return "failed", f"A step ran, and no samples reached the store. {said}".strip(), _LOG


def _is_squashed(store: Path) -> bool:
    with tempfile.NamedTemporaryFile(dir=store, prefix=".check-") as file:
        return os.stat(file.name).st_uid != os.geteuid()


def try_a_step_as_anyone(config: dict[str, str], node: str | None) -> tuple[str, str, str | None]:
    """Root can own no run in a store that squashes it. The step is then that of `nobody`."""
    if os.geteuid() != 0 or not config["store"] or not _is_squashed(Path(config["store"])):
        return try_a_step(config, node)
    with tempfile.TemporaryFile() as output:
        run_as(REPORTER, [__name__, node or ""], _LONGEST_TRIAL_S, output)
        output.seek(0)
        result, found, remedy = json.loads(
            output.read() or '["failed", "It gave no answer.", null]'
        )
    if result == "failed" and found.startswith("srun failed"):
        found = f"The store squashes root, and Slurm ran no step for {REPORTER}. {found}"
        return "warning", found, "Run `perflow site check` again as an ordinary user."
    return result, found, remedy


if __name__ == "__main__":
    print(json.dumps(try_a_step(site_config(), sys.argv[1] or None, keeps_run=False)))
