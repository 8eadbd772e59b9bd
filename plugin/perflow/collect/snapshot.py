"""`perflow snapshot` on one node. It reads the spools, so a hung process needs to do nothing."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from perflow.collect.live_probe import print_answer, running_steps
from perflow.collect.process_images import assign_ranks, read_images
from perflow.collect.sources.heap import SNAPSHOT_FILES
from perflow.collect.spool import open_spool
from perflow.collect.step import Step
from perflow.errors import PerFlowError
from perflow.proc import is_locked
from perflow.store.paths import whole_file
from perflow.store.schema import FORMAT_VERSION, Row

# `perflow valgrind` sets it to the tool and the rank.
VALGRIND_MARK = "PERFLOW_VALGRIND"
_DUMP_TIMEOUT_S = 20


def _snapshot_step(step: Step, name: str) -> list[Row]:
    images = read_images(step.spool_files())[0]
    for launch in {image.launch for image in images}:
        assign_ranks([image for image in images if image.launch == launch])
    shares, rows = {}, []
    for image in images:
        row = image.row
        if (
            row["rank"] is None
            or row["ending"]
            or not row["heap_mode"]
            or not image.path
            or not is_locked(image.path)
        ):
            continue
        with suppress(OSError, PerFlowError), open_spool(image.path) as spool:
            live = spool.table("heap_site")["live_bytes"].tolist()
            shares[image.path.name] = [(site, held) for site, held in enumerate(live, 1) if held]
            found = {"rank": row["rank"], "host": step.host, "pid": row["pid"]}
            rows.append(found | {"heap_bytes": sum(live)})
    if shares:
        saved = {
            "format": FORMAT_VERSION,
            "name": name,
            "time_ns": time.time_ns(),
            "shares": shares,
        }
        with whole_file(step.folder / SNAPSHOT_FILES.replace("*", str(saved["time_ns"]))) as file:
            file.write(json.dumps(saved).encode())
    return rows


def _dump_callgrinds(job_id: int | None, name: str) -> list[Row]:
    """The caller's own, of that job and node, or else those outside a job that share our TMPDIR."""
    rows = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, subprocess.SubprocessError):
            if process.stat().st_uid != os.geteuid():
                continue
            entries = os.fsdecode((process / "environ").read_bytes()).split("\0")
            theirs = dict(entry.partition("=")[::2] for entry in entries if "=" in entry)
            tool, _, rank = theirs.get(VALGRIND_MARK, "").partition(" ")
            shared = "SLURMD_NODENAME" if job_id else "TMPDIR"
            if tool != "callgrind" or theirs.get(shared) != os.environ.get(shared):
                continue
            if job_id and theirs.get("SLURM_JOB_ID") != str(job_id):
                continue
            # Its pipes are named after these.
            kept: dict[str, str] = {
                k: theirs[k]
                for k in ("PATH", "TMPDIR", "LOGNAME", "USER", "HOST", "HOSTNAME")
                if k in theirs
            }
            command = ["vgdb", f"--pid={process.name}", "dump", "_".join(name.split())]
            subprocess.run(
                command, env=kept, capture_output=True, timeout=_DUMP_TIMEOUT_S, check=True
            )
            host = theirs.get("SLURMD_NODENAME") or os.uname().nodename
            rows.append(
                {"rank": int(rank), "host": host, "pid": int(process.name), "heap_bytes": None}
            )
    return rows


def take_snapshot(steps: list[Step], job_id: int | None, name: str) -> list[Row]:
    """A row for each process that now has it."""
    return [row for step in steps for row in _snapshot_step(step, name)] + _dump_callgrinds(
        job_id, name
    )


def main(spool: str, job_id: str, name: str) -> None:
    own = Path(spool) / str(os.geteuid())
    steps = running_steps([own], int(job_id), os.environ.get("SLURMD_NODENAME"))
    print_answer({"processes": take_snapshot(steps, int(job_id), name)})


if __name__ == "__main__":
    main(*sys.argv[1:])
