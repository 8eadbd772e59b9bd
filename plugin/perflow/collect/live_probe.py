"""Reads the spools of a running job on one node, for `perflow live`.

It runs inside the job's limits, so it imports little and reads no binary. It prints JSON in short
lines, since srun mixes long ones from several nodes.
"""

import json
import math
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from perflow.collect.binaries import Binary, build_id_of
from perflow.collect.gpus import recent_use
from perflow.collect.observation import Observation, open_observation
from perflow.collect.observed_images import add_observed
from perflow.collect.process_images import Image, assign_ranks, read_images, without_deleted
from perflow.collect.spool import ADDRESS_BITS, Records, Spool, open_spool
from perflow.collect.spool_frames import NamedFrames
from perflow.collect.step import FACTS, Step
from perflow.errors import PerFlowError
from perflow.model.scripts import NAMED_MODULE, NamedFrame
from perflow.model.spool_layout import CONSTANTS, RECORDS, WALL_KINDS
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
        self.named: dict[tuple[str, str, str], int] = {}  # a language, a function and its module
        self.frames: dict[tuple[int, int, int], int] = {}

    def add(self, parent: int, binary: Binary | None, address: int) -> int:
        module = self.modules.setdefault(binary, len(self.modules)) if binary else -1
        return self.frames.setdefault((parent, module, address), len(self.frames))

    def add_named(self, parent: int, frame: NamedFrame) -> int:
        """Its address is its place in `named`."""
        key = frame.language, frame.function, frame.module
        place = self.named.setdefault(key, len(self.named))
        return self.frames.setdefault((parent, NAMED_MODULE, place), len(self.frames))


class _SpoolReader:
    """Reads a spool: a process's own, or the observer's."""

    def __init__(self, spool: Spool, frames: _Frames) -> None:
        self._spool, self._frames = spool, frames
        self._now = time.monotonic_ns()
        self._records = spool.records("MODULES", RECORDS["module_record"])
        self._binaries = {n: self._binary(record) for n, record in enumerate(self._records, 1)}
        self._named = cache(NamedFrames(spool).at)

    def _binary(self, record: Records) -> Binary | None:
        path = self._spool.text(int(record["path"]))
        build_id = build_id_of(record)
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

    @cached_property
    def _newest_samples(self) -> Records | None:
        return next(self._spool.samples(_NEWEST_SAMPLES, _NEWEST_SAMPLES), None)

    @cached_property
    def _nodes(self) -> Records:
        return self._spool.records("STACKS", RECORDS["stack_node"])

    @cached_property
    def _walls(self) -> Records:
        return self._spool.table("wall")

    def _frame_of(self, stack: Records) -> int:
        path, number = [int(stack["leaf"])], int(stack["caller"])
        while 0 < number <= len(self._nodes) and len(path) < CONSTANTS["MAX_PATH"]:
            path.append(int(self._nodes[number - 1]["frame"]))
            number = int(self._nodes[number - 1]["parent"])
        frame = -1
        for module, address in (divmod(each, 1 << ADDRESS_BITS) for each in reversed(path)):
            if named := self._named(module, address):
                frame = self._frames.add_named(frame, named)
            else:
                frame = self._frames.add(frame, self._binaries.get(module), address)
        return frame

    def samples(
        self, window_s: float, threads: Records | None = None
    ) -> list[tuple[int, float, float]]:
        """Some of the latest: each one's frame, the seconds that it stands for, and its age."""
        if (samples := self._newest_samples) is None:
            return []
        is_wanted = (samples["status"] > 0) & (
            samples["time_ns"] > max(0, self._now - window_s * 1e9)
        )
        samples = samples[
            is_wanted if threads is None else is_wanted & np.isin(samples["thread"], threads)
        ]
        stride = max(1, math.ceil(len(samples) / _SAMPLES_SENT))
        return [
            (
                self._frame_of(each),
                int(each["weight_us"]) * stride / 1e6,
                round((self._now - int(each["time_ns"])) / 1e9, 3),
            )
            for each in samples[::-stride]
        ]

    def sleep(self, threads: Records, since_ns: int) -> Row | None:
        """Where the observer has found one of these threads asleep for its rank, since then."""
        walls = self._walls[
            np.isin(self._walls["thread"], threads) & (self._walls["until_ns"] >= max(1, since_ns))
        ]
        if not len(walls):
            return None
        wall = walls[walls["until_ns"].argmax()]
        return {
            "wait": WALL_KINDS.get(int(wall["kind"]), "other"),
            "frame": self._frame_of(wall) if wall["leaf"] else None,
            "for_s": max(0, self._now - int(wall["since_ns"])) / 1e9,
        }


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
    found = {
        **{key: image.row[key] for key in ("rank", "pid", "exe", "arguments")},
        "cpu_s": image.row["user_s"] + image.row["system_s"],
        "elapsed_s": (time.time_ns() - image.row["started_ns"]) / 1e9,
        "blocked_in": _blocked_in(image.row["pid"]) if step.shares_our_pids else None,
        "mpi": None,
        "sleep": None,
        "samples": [],
    }
    if image.path:
        with open_spool(image.path) as spool:
            reader = _SpoolReader(spool, frames)
            found |= {"mpi": reader.call(), "samples": reader.samples(window_s)}
    return found


def _add_observed(
    found: Row, image: Image, observation: Observation, reader: _SpoolReader, window_s: float
) -> None:
    threads = np.flatnonzero(np.isin(observation.owners, image.observed))
    found["samples"] += reader.samples(window_s, threads)
    if observation.saw_until(time.time_ns()):
        since_ns = observation.spool.facts["seen_ns"] - observation.own["look_ns"] // 2
        found["sleep"] = reader.sleep(threads, since_ns)


def _look_at_step(
    step: Step, observation: Observation | None, frames: _Frames, window_s: float
) -> Iterator[Row]:
    images, by_launch = read_images(step.spool_files())[0], defaultdict(list)
    reader = observation and _SpoolReader(observation.spool, frames)
    if observation:
        add_observed(images, observation)
    for image in images:
        by_launch[step.launch_of(image.launch)].append(image)
    for launch, members in by_launch.items():
        assign_ranks(members)
        run = {"run_id": step.run_id(launch), "host": step.host}
        run["step"] = "mpirun" if launch else step.text("step_id") or ""
        for image in members:
            if (
                image.row["rank"] is None
                or image.row["ending"]
                or (image.path and not is_locked(image.path))
            ):
                continue
            with suppress(OSError, PerFlowError):  # it has ended since
                found = _look(step, image, frames, window_s)
                if observation and reader:
                    _add_observed(found, image, observation, reader, window_s)
                yield run | found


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
    processes: list[Row] = []
    gpus: list[Row] = []
    for step in steps:
        with open_observation(step, is_over=False) as observation:
            own = list(_look_at_step(step, observation, frames, window_s))
            processes += own
            if observation:
                where = {"host": step.host, "runs": sorted({each["run_id"] for each in own})}
                gpus += [row | where for row in recent_use(step, observation, window_s)]
    modules = [(binary.path, binary.key()) for binary in frames.modules]
    return {
        "processes": processes,
        "gpus": gpus,
        "modules": modules,
        "frames": list(frames.frames),
        "named": list(frames.named),
    }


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
