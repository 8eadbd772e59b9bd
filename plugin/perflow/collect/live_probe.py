"""Reads the spools of a running job on one node, for `perflow live`.

It runs inside the job's limits, so it imports little and names nothing. It prints JSON in short
lines, since srun mixes long ones from several nodes.
"""

import json
import math
import os
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from perflow.collect.binaries import Binary
from perflow.collect.process_images import Image, assign_ranks, read_images, without_deleted
from perflow.collect.spool import ADDRESS_BITS, Records, Spool, open_spool
from perflow.collect.step import FACTS, Step
from perflow.errors import PerFlowError
from perflow.model.spool_layout import CONSTANTS, RECORDS
from perflow.proc import is_locked, stat_of
from perflow.slurm.live import LINE_START
from perflow.store.schema import Row

_LINE_LENGTH = 900
_NEWEST_SAMPLES = 100_000
_SAMPLES_SENT = 250


class _Frames:
    """The node's call paths: each frame is its caller's number, a module's, and an address."""

    def __init__(self) -> None:
        self.modules: dict[Binary, int] = {}
        self.frames: dict[tuple[int, int, int], int] = {}

    def add(self, parent: int, binary: Binary | None, address: int) -> int:
        module = self.modules.setdefault(binary, len(self.modules)) if binary else -1
        return self.frames.setdefault((parent, module, address), len(self.frames))


class _Process:
    def __init__(self, spool: Spool, frames: _Frames) -> None:
        self._spool, self._frames = spool, frames
        self._now = time.monotonic_ns()
        self._records = spool.records("MODULES", RECORDS["module_record"])
        self._binaries = {n: self._binary(record) for n, record in enumerate(self._records, 1)}

    def _binary(self, record: Records) -> Binary | None:
        path = self._spool.text(int(record["path"]))
        build_id = record["build_id"][: record["build_id_length"]].tobytes().hex() or None
        found_ns = self._spool.unix_ns(int(record["found_ns"]))
        return Binary.seen(without_deleted(path), build_id, found_ns) if path else None

    def _age_s(self, ticks: Any) -> float:
        return max(0, self._now - self._spool.instant(int(ticks))) / 1e9

    def _site(self, address: int) -> int | None:
        for number, record in reversed(list(enumerate(self._records, 1))):
            if (
                record["code_start"]
                < (offset := address - int(record["bias"]))
                <= record["code_end"]
            ):
                return self._frames.add(-1, self._binaries[number], offset - 1)
        return None

    def call(self) -> Row | None:
        """Its thread that is in an MPI call, or else the one that was last."""
        threads = [activity for activity in self._spool.table("activity") if activity["call"]]
        if not threads:
            return None
        in_mpi = CONSTANTS["STATE_MPI"]
        activity = max(threads, key=lambda each: (each["state"] == in_mpi, each["edge_ticks"]))
        progress = max(each["progress_ticks"] for each in threads)
        return {
            "call": self._spool.text(int(activity["call"])),
            "peer": int(activity["peer"]),
            "tag": int(activity["tag"]),
            "site": self._site(int(activity["site"])),
            "is_inside": bool(activity["state"] == in_mpi),
            "is_fruitless": bool(activity["fruitless"]),
            "since_s": self._age_s(activity["edge_ticks"]),
            "quiet_s": self._age_s(progress or activity["edge_ticks"]),
        }

    def samples(self, window_s: float) -> list[tuple[int, float, float]]:
        """Some of the latest: each one's frame, the seconds that it stands for, and its age."""
        samples = next(self._spool.samples(_NEWEST_SAMPLES, _NEWEST_SAMPLES), None)
        if samples is None:
            return []
        samples = samples[
            (samples["status"] > 0) & (samples["time_ns"] > max(0, self._now - window_s * 1e9))
        ]
        stride = max(1, math.ceil(len(samples) / _SAMPLES_SENT))
        nodes = self._spool.records("STACKS", RECORDS["stack_node"])
        found = []
        for sample in samples[::-stride]:
            path, number = [int(sample["leaf"])], int(sample["caller"])
            while 0 < number <= len(nodes) and len(path) < CONSTANTS["MAX_DEPTH"]:
                path.append(int(nodes[number - 1]["frame"]))
                number = int(nodes[number - 1]["parent"])
            frame = -1
            for module, address in (divmod(each, 1 << ADDRESS_BITS) for each in reversed(path)):
                frame = self._frames.add(frame, self._binaries.get(module), address)
            age_s = (self._now - int(sample["time_ns"])) / 1e9
            found.append((frame, int(sample["weight_us"]) * stride / 1e6, round(age_s, 3)))
        return found


def _blocked_in(pid: int) -> str | None:
    stat = stat_of(pid)
    if stat is None or stat.state == "R":
        return None
    if stat.state in ("T", "t"):
        return "stopped"
    with suppress(OSError):
        return Path(f"/proc/{pid}/wchan").read_text().strip("0\n") or "the kernel"
    return None


def _look(step: Step, image: Image, frames: _Frames, window_s: float) -> Row:
    with open_spool(image.path) as spool:
        process = _Process(spool, frames)
        return {
            **{key: image.row[key] for key in ("rank", "pid", "exe", "arguments")},
            "cpu_s": image.row["user_s"] + image.row["system_s"],
            "elapsed_s": (time.time_ns() - image.row["started_ns"]) / 1e9,
            "blocked_in": _blocked_in(image.row["pid"]) if step.shares_our_pids else None,
            "mpi": process.call(),
            "samples": process.samples(window_s),
        }


def running_steps(spools: list[Path], job_id: int | None, host: str | None) -> list[Step]:
    steps = []
    for facts in sorted(facts for spool in spools for facts in spool.glob(f"*/{FACTS}")):
        with suppress(OSError, PerFlowError):
            step = Step.read(facts.parent)
            is_wanted = step.number("job_id") == job_id and host in (None, step.host)
            if is_wanted and step.is_of_this_host and not step.is_over():
                steps.append(step)
    return steps


def probe(steps: list[Step], window_s: float) -> Row:
    frames = _Frames()
    processes = []
    for step in steps:
        by_launch = defaultdict(list)
        for image in read_images(step.spool_files())[0]:
            by_launch[step.launch_of(image.launch)].append(image)
        for launch, images in by_launch.items():
            assign_ranks(images)
            run = {"run_id": step.run_id(launch), "host": step.host}
            run["step"] = "mpirun" if launch else step.text("step_id") or ""
            for image in images:
                row = image.row
                if row["rank"] is not None and not row["ending"] and is_locked(image.path):
                    with suppress(OSError, PerFlowError):  # it has ended since
                        processes.append(run | _look(step, image, frames, window_s))
    modules = [(binary.path, binary.key()) for binary in frames.modules]
    return {"processes": processes, "modules": modules, "frames": list(frames.frames)}


def print_answer(answer: Row) -> None:
    """In lines that srun labels whole."""
    text = json.dumps(answer, separators=(",", ":"))
    for start in range(0, len(text), _LINE_LENGTH):
        print(LINE_START + text[start : start + _LINE_LENGTH], flush=True)


def main(spool: str, job_id: str, window_s: str) -> None:
    own = Path(spool) / str(os.geteuid())
    steps = running_steps([own], int(job_id), os.environ.get("SLURMD_NODENAME"))
    print_answer(probe(steps, float(window_s)))


if __name__ == "__main__":
    main(*sys.argv[1:])
