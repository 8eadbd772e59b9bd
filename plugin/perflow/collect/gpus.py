"""The GPUs in the observer's spool, as rows of a node file."""

import math
import time
from dataclasses import dataclass

from perflow.collect.observation import Observation, plain_rows
from perflow.collect.process_images import Image
from perflow.collect.step import Step
from perflow.model.intervals import mean_over
from perflow.model.spool_layout import CONSTANTS
from perflow.store.schema import Row

_MOST_GPUS = 64
_FIRST_PID_NAMESPACE = 0xEFFFFFFC  # in which the driver's pids are ours
# Each fraction's sum, and the seconds for which that is known.
_SUMS = {
    "busy": "busy",
    "sm": "activity",
    "tensor": "activity",
    "throttled": "throttling",
    "overheated": "throttling",
}


def _has(record: Row, flag: str) -> bool:
    return bool(record["flags"] & CONSTANTS[f"GPU_{flag}"])


def _mean(total: float, known_s: float, most: float) -> float | None:
    is_known = math.isfinite(total) and total >= 0 and known_s > 0
    return min(most, total / known_s) if is_known else None


def _is_shared(step: Step, record: Row, *, has_our_pids: bool, has_steps: bool) -> bool | None:
    if step.number("SLURM_SHARDS_ON_NODE"):
        return True
    if not _has(record, "LISTS_PROCESSES"):
        return None
    if has_steps:  # their processes are no strangers, though they are not the script's own
        return _has(record, "BEGAN_WITH_OTHERS") and _has(record, "HAD_OTHER_USERS")
    return _has(record, "HAD_OTHERS" if has_our_pids else "BEGAN_WITH_OTHERS")


def _interval(observation: Observation, record: Row, *, is_shared: bool) -> Row:
    """Of a shared GPU's memory, only the step's own is kept."""
    card_bytes = record["used_bytes"] if record["has_memory"] else None
    return {
        "gpu": record["gpu"],
        "time_us": observation.spool.unix_ns(record["began_ns"]) // 1000,
        "interval_s": (record["ended_ns"] - record["began_ns"]) / 1e9,
        "used_memory_bytes": record["own_bytes"] or None if is_shared else card_bytes,
        "power_w": _mean(record["energy_j"], record["energy_known_s"], 1e6),
    } | {
        f"{name}_fraction": _mean(record[f"{name}_s"], record[f"{known}_known_s"], 1)
        for name, known in _SUMS.items()
    }


@dataclass(frozen=True)
class StepGpus:
    gpus: list[Row]
    intervals: list[Row]
    observation: Observation

    @classmethod
    def read(cls, step: Step, observation: Observation, images: list[Image]) -> "StepGpus":
        spool = observation.spool
        records = {r["gpu"]: r for r in plain_rows(spool.table("gpu")) if r["gpu"] < _MOST_GPUS}
        has_our_pids = step.number("pid_namespace") == _FIRST_PID_NAMESPACE or any(
            _has(record, "HAD_OWN") for record in records.values()
        )
        has_steps = any((image.row["exe"] or "").endswith("/srun") for image in images)
        gpus = {
            gpu: {
                "gpu": gpu,
                "uuid": spool.text(record["uuid"]) or str(gpu),
                "model": spool.text(record["model"]),
                "memory_bytes": record["memory_bytes"] or None,
                "is_slice": _has(record, "IS_SLICE"),
                "is_shared": _is_shared(
                    step, record, has_our_pids=has_our_pids, has_steps=has_steps
                ),
                # Where strangers may be the step's own, it is not known which processes used it.
                "processes": []
                if _has(record, "LISTS_PROCESSES")
                and ((has_our_pids and not has_steps) or not _has(record, "HAD_OTHERS"))
                else None,
            }
            for gpu, record in records.items()
        }
        intervals = [
            _interval(observation, record, is_shared=bool(gpus[record["gpu"]]["is_shared"]))
            for record in plain_rows(spool.table("gpu_usage"))
            if record["gpu"] in gpus and record["ended_ns"] > record["began_ns"]
        ]
        return cls(list(gpus.values()), intervals, observation)

    def gpus_of(self, images: list[Image]) -> list[Row]:
        """Given a node file's processes, in their order."""
        if not self.gpus:
            return []
        masks = self.observation.spool.table("observed_process")["gpus"].tolist()

        def users(gpu: int) -> list[int]:
            return [
                number
                for number, image in enumerate(images)
                if any(masks[each - 1] >> gpu & 1 for each in image.observed)
            ]

        return [row | {"processes": users(row["gpu"]) or row["processes"]} for row in self.gpus]

    def intervals_during(self, images: list[Image]) -> list[Row]:
        """For an mpirun, which may take only a part of its step's time."""
        first_us = min((image.row["started_ns"] for image in images), default=0) / 1000
        last_us = max((image.row["ended_ns"] for image in images), default=0) / 1000
        return [
            row
            for row in self.intervals
            if first_us <= row["time_us"] + row["interval_s"] * 1e6 / 2 <= last_us
        ]


def recent_use(step: Step, observation: Observation, window_s: float) -> list[Row]:
    """Of a running step's GPUs, for `perflow live`. An old step's intervals may be longer."""
    found = StepGpus.read(step, observation, [])
    since_us, rows = (time.time() - window_s) * 1e6, []
    for gpu in found.gpus:
        own = [row for row in found.intervals if row["gpu"] == gpu["gpu"]]
        own = [row for row in own if row["time_us"] + row["interval_s"] * 1e6 >= since_us]
        row = {key: gpu[key] for key in ("gpu", "uuid", "model", "memory_bytes")}
        row |= {key: mean_over(own, key) for key in ("busy_fraction", "power_w")}
        rows.append(row | {"used_memory_bytes": own[-1]["used_memory_bytes"] if own else None})
    return rows
