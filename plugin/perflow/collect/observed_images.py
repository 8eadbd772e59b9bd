"""Joins the processes that the observer saw with those that the runtime recorded."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from perflow.collect.observation import Observation, gap_names
from perflow.collect.process_images import Image, cpus_in, without_deleted
from perflow.model.spool_layout import CONSTANTS
from perflow.store.schema import Row

# /proc gives a process's start in hundredths of a second.
_START_SLACK_NS = 30_000_000
# The runtime starts only after the loader has done its work, which on a shared file system is slow.
_LOADING_NS = 600 * 10**9
_TIMES = ("user_s", "system_s")


def _has_flag(record: Row, name: str) -> bool:
    return bool(record["flags"] & CONSTANTS[f"OBSERVED_{name}"])


def empty_image(row: Row, task: int) -> Image:
    """One without the runtime. `row` has its pid and times."""
    defaults: Row = dict.fromkeys(
        ("mpi_size", "role", "exe", "ending", "max_rss_bytes", "heap_mode")
    )
    defaults |= {"arguments": [], "environment": [], "has_runtime": False}
    return Image(
        None, defaults | row, "", None, "", 0, None, 0, False, None, None, task, (0, 0), []
    )


def _read_image(observation: Observation, number: int, threads: list[int]) -> Image:
    spool, record = observation.spool, observation.processes[number - 1]
    is_exec = _has_flag(record, "EXECED") and 0 < record["parent"] < number
    before = observation.processes[record["parent"] - 1] if is_exec else defaultdict(int)
    own = observation.threads[threads]
    # Its threads' last samples come after the last reading of its totals.
    seen_ns = max(record["seen_ns"], record["started_ns"], *own["seen_ns"].tolist())
    role = "launcher" if _has_flag(record, "LAUNCHER") else None
    exe = spool.text(record["exe"])
    row = {
        "pid": record["pid"],
        "mpi_size": record["mpi_size"] if record["mpi_size"] > 0 else None,
        "role": "mpirun" if _has_flag(record, "MPIRUN") else role,
        "exe": exe and without_deleted(exe),
        "arguments": spool.texts(record["arguments"]),
        "environment": sorted(spool.texts(record["environment"])),
        "started_ns": spool.unix_ns(record["started_ns"]),
        "ended_ns": spool.unix_ns(seen_ns),
        "ending": "unknown" if record["ended_ns"] else None,
        "max_rss_bytes": record["max_rss_bytes"] or None,
        "cpus": cpus_in(np.bitwise_or.reduce(own["cpus"], axis=0)),
        "slowdown": min(spool.facts["slowdown"], 64),
    }
    totals = [max(0, record[key] - before[key]) / 1e9 for key in ("user_ns", "system_ns")]
    of_threads = [float(own[key].sum(dtype=np.float64)) / 1e9 for key in ("user_ns", "system_ns")]
    return replace(
        empty_image(
            row | dict(zip(_TIMES, max(totals, of_threads, key=sum), strict=True)), record["task"]
        ),
        hz=spool.facts["hz"],
        launch=spool.text(record["launch"]),
        forked=_has_flag(record, "FORKED"),
        mpi_rank=record["mpi_rank"] if record["mpi_rank"] >= 0 else None,
        cpu_before_s=(before["user_ns"] / 1e9, before["system_ns"] / 1e9),
        is_spawned=_has_flag(record, "SPAWNED"),
        observed=[number],
    )


def _twin(seen: Image, recorded: list[Image]) -> Image | None:
    """The runtime's record of the same image, among those of the same pid."""
    first_ns = seen.row["started_ns"] - _START_SLACK_NS
    last_ns = seen.row["ended_ns"]
    alike = [
        image
        for image in recorded
        if image.row["exe"] == seen.row["exe"] or not (seen.row["exe"] or "").startswith("/")
        if image.row["started_ns"] <= last_ns + _LOADING_NS
        if image.row["ended_ns"] >= first_ns or not image.row["ending"]
    ]
    begun = [image for image in alike if image.row["started_ns"] <= last_ns]
    return begun[-1] if begun else next(iter(alike), None)


def _absorb(twin: Image, seen: Image) -> None:
    """The runtime's figures stop where it was killed, hung or stepped aside."""
    row = twin.row
    twin.observed += seen.observed
    twin.launch = twin.launch or seen.launch
    if row["ending"] == "exec" or (row["ending"] and not twin.omissions):
        return
    row["ended_ns"] = max(row["ended_ns"], seen.row["ended_ns"])
    row["max_rss_bytes"] = max(row["max_rss_bytes"] or 0, seen.row["max_rss_bytes"] or 0) or None
    totals = [
        seen.row[key] + seen.cpu_before_s[i] - twin.cpu_before_s[i] for i, key in enumerate(_TIMES)
    ]
    if sum(totals) > row["user_s"] + row["system_s"]:
        row |= {key: max(0.0, total) for key, total in zip(_TIMES, totals, strict=True)}


def _follow_exec(seen: Image, recorded: list[Image]) -> None:
    """A wrapper with the runtime may have handed over to it before the observer's first look."""
    first_ns, last_ns = seen.row["started_ns"] - _START_SLACK_NS, seen.row["ended_ns"]
    earlier = [image for image in recorded if first_ns <= image.row["started_ns"] <= last_ns]
    if earlier and not earlier[-1].observed and earlier[-1].row["ending"] is None:
        seen.parent = wrapper = earlier[-1]
        seen.row["started_ns"] = max(seen.row["started_ns"], wrapper.row["ended_ns"] + 1)
        for i, key in enumerate(_TIMES):
            spent_s = wrapper.cpu_before_s[i] + wrapper.row[key] - seen.cpu_before_s[i]
            seen.row[key] = max(0.0, seen.row[key] - max(0.0, spent_s))


def _start_after(child: Row, parent_started_ns: int) -> None:
    """Its start is known only roughly, and must not put it before its parent."""
    if 0 <= parent_started_ns - child["started_ns"] < _START_SLACK_NS:
        child["started_ns"] = parent_started_ns + 1
        child["ended_ns"] = max(child["ended_ns"], child["started_ns"])


def _link_execs(images: list[Image]) -> None:
    newest: dict[int, Image] = {}
    for image in images:
        pid = image.row["pid"]
        earlier = newest.get(pid)
        if earlier and earlier.row["ending"] is None and not (earlier.path and image.path):
            earlier.row |= {"ending": "exec", "ended_ns": image.row["started_ns"]}
            image.parent = earlier
        if image.parent and image.parent.row["started_ns"] > image.row["started_ns"] + 10**9:
            image.parent = None
        if parent := image.parent:
            image.under_launcher = parent.under_launcher or bool(parent.row["role"])
            if not image.path:
                image.task = parent.task
                image.mpi_rank = parent.mpi_rank if image.mpi_rank is None else image.mpi_rank
        newest[pid] = image


def add_observed(images: list[Image], observation: Observation) -> list[str]:
    """Adds the images that had no runtime, and keeps all in order. Returns the step's omissions."""
    by_pid, threads = defaultdict(list), defaultdict(list)
    for image in images:
        by_pid[image.row["pid"]].append(image)
    for thread, owner in enumerate(observation.owners.tolist()):
        threads[owner].append(thread)
    found: dict[int, Image] = {}
    launches: dict[str | None, str | None] = {}  # the runtime's name for each of the observer's
    gaps = observation.own["gaps"]
    for number, record in enumerate(observation.processes, 1):
        if record["pid"] <= 0:
            continue
        seen = _read_image(observation, number, threads[number])
        seen.launch = launches.get(seen.launch, seen.launch)
        twin = _twin(seen, by_pid[record["pid"]] or by_pid[record["inner_pid"]])
        if twin:
            if seen.launch and twin.launch:
                launches[seen.launch] = twin.launch
            _absorb(twin, seen)
        else:
            _follow_exec(seen, by_pid[record["pid"]])
            images.append(seen)
        found[number] = image = twin or seen
        if not image.parent and (parent := found.get(record["parent"])) is not image:
            image.parent = parent
        if not twin and image.parent:
            _start_after(image.row, image.parent.row["started_ns"])
        gaps |= record["gaps"]
    images.sort(key=lambda image: image.row["started_ns"])
    _link_execs(images)
    return gap_names(gaps)
