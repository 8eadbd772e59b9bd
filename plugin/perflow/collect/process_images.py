"""Reads a node's processes from their spools, and finds each one's parent, end and rank."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from perflow.collect.spool import Records, Spool, open_spool
from perflow.errors import DamagedFileError, explain
from perflow.model.spool_layout import names_of
from perflow.store.schema import Row

logger = logging.getLogger(__name__)


_MODES = {number: name for number, name in names_of("HEAP_").items() if name != "off"}
_ACCESS_KINDS = {number: name for number, name in names_of("ACCESS_").items() if name != "none"}
# Why the runtime stepped aside in a process: its flag, and the name in `runs.omissions`.
_STEPPED_ASIDE = {
    "SECCOMP": "seccomp",
    "NO_CLOCK": "no_clock",
    "OWN_STACK": "signal_stack",
    "VALGRIND": "valgrind",
}


@dataclass(eq=False)
class Image:
    """A process from exec to exec. `row` is its row of the node file's `process` table."""

    path: Path | None  # its spool, if it had the runtime
    row: Row
    host: str
    kernel: str | None
    spec: str
    hz: int
    launch: str | None
    parent_pid: int
    forked: bool
    mpi_rank: int | None
    world_rank: int | None  # as MPI itself says, where the world has several
    task: int | None
    cpu_before_s: tuple[float, float]
    omissions: list[str]
    parent: "Image | None" = None
    under_launcher: bool = False
    is_spawned: bool = False  # by MPI_Comm_spawn, into a world of its own
    observed: list[int] = field(default_factory=list)  # its records in the observer's spool


def without_deleted(path: str) -> str:
    """The kernel marks the path of a file that has been unlinked."""
    return path.removesuffix(" (deleted)")


def cpus_in(mask: Records) -> list[int]:
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


def _read_image(spool: Spool) -> Image:
    facts = spool.facts
    exited = spool.has_flag("EXITED")
    seen = max([facts["started_ns"], facts["seen_ns"], *spool.threads()["seen_ns"].tolist()])
    if not exited:
        seen = max([seen, *map(spool.instant, spool.table("activity")["edge_ticks"].tolist())])
    library = spool.text(facts["mpi_library"])
    in_world = library and 0 <= facts["world_rank"] < facts["world_size"]
    role = "launcher" if spool.has_flag("LAUNCHER") else None
    exe = spool.text(facts["exe"])
    row = {
        "pid": facts["pid"],
        "mpi_size": facts["mpi_size"] if facts["mpi_size"] > 0 else None,
        "role": "mpirun" if spool.has_flag("MPIRUN") else role,
        "exe": exe and without_deleted(exe),
        "arguments": spool.texts(facts["arguments"]),
        "environment": sorted(spool.texts(facts["environment"])),
        "started_ns": spool.unix_ns(facts["started_ns"]),
        "ended_ns": spool.unix_ns(seen),
        "ending": "exit" if exited else None,
        "exit_code": facts["exit_code"] if exited and facts["exit_code"] >= 0 else None,
        "user_s": max(0, facts["user_ns"] - facts["user_before_ns"]) / 1e9,
        "system_s": max(0, facts["system_ns"] - facts["system_before_ns"]) / 1e9,
        "max_rss_bytes": facts["max_rss_bytes"] if 0 < facts["max_rss_bytes"] < 1 << 52 else None,
        "cpus": cpus_in(facts["cpus"]),
        "slowdown": min(facts["slowdown"], 64),
        "handler_s": facts["handler_ns"] / 1e9,
        "display": spool.texts(facts["display"]),
        "mpi_library": library,
        "world_size": facts["world_size"] if in_world and not spool.has_flag("FORKED") else None,
        "io_wrapped": spool.has_flag("IO_WRAPPED"),
        "lost_records": min(facts["untracked_requests"], 1 << 40) + spool.section("ACTIVITY").lost,
        "lost_events": spool.section("MPI_EVENT").lost,
        "has_runtime": True,
    }
    return Image(
        path=spool.path,
        row=row | _memory_facts(spool),
        host=spool.text(facts["host"]) or "unknown",
        kernel=spool.text(facts["kernel"]),
        spec=spool.text(facts["spec"]) or "",
        hz=facts["hz"],
        launch=spool.text(facts["launch"]),
        parent_pid=facts["parent_pid"],
        forked=spool.has_flag("FORKED"),
        mpi_rank=facts["mpi_rank"] if facts["mpi_rank"] >= 0 else None,
        world_rank=facts["world_rank"] if in_world and facts["world_size"] > 1 else None,
        task=facts["task"] if facts["task"] >= 0 else None,
        cpu_before_s=(facts["user_before_ns"] / 1e9, facts["system_before_ns"] / 1e9),
        omissions=[name for flag, name in _STEPPED_ASIDE.items() if spool.has_flag(flag)],
        is_spawned=spool.has_flag("SPAWNED"),
    )


def _memory_facts(spool: Spool) -> Row:
    """Columns of `process`."""
    facts, mode = spool.facts, _MODES.get(spool.facts["heap_mode"])
    row: Row = {"heap_mode": mode, "access_kind": _ACCESS_KINDS.get(facts["access_kind"])}
    peak = {"heap_peak_bytes": min(facts["heap_peak_bytes"], 1 << 56)}
    if facts["heap_peak_bytes"]:
        peak["heap_peak_ns"] = spool.unix_ns(spool.instant(facts["heap_peak_ticks"]))
    lost = min(facts["lost_accesses"], 1 << 40) + spool.section("ACCESS").lost
    return row | (peak if mode else {}) | {"lost_accesses": lost}


def _end_by_exec(earlier: Image, later: Image) -> None:
    """The CPU times that an image starts with are those that its predecessor ended with."""
    earlier.row["ending"] = "exec"
    earlier.row["ended_ns"] = later.row["started_ns"]
    for i, key in enumerate(("user_s", "system_s")):
        earlier.row[key] = max(earlier.row[key], later.cpu_before_s[i] - earlier.cpu_before_s[i])


def _link(images: list[Image]) -> None:
    newest: dict[tuple[str, int], Image] = {}
    for image in images:
        earlier = newest.get((image.host, image.row["pid"]))
        # A pid can be used again, but then its CPU times start from nothing.
        if (
            earlier
            and not earlier.row["ending"]
            and not image.forked
            and sum(image.cpu_before_s) >= sum(earlier.cpu_before_s)
        ):
            _end_by_exec(earlier, image)
            image.parent = earlier
        else:
            image.parent = newest.get((image.host, image.parent_pid))
        if image.parent:
            image.under_launcher = image.parent.under_launcher or bool(image.parent.row["role"])
        newest[image.host, image.row["pid"]] = image


def read_images(paths: list[Path]) -> tuple[list[Image], set[Path]]:
    """The images in order of their start, and the files that could not be read."""
    images = []
    for path in paths:
        try:
            with open_spool(path) as spool:
                images.append(_read_image(spool))
        except DamagedFileError as error:
            logger.warning("%s It is left out.", error)
        except (PermissionError, IsADirectoryError, FileNotFoundError) as error:
            logger.warning("%s. It is left out.", explain(error))
    images.sort(key=lambda image: image.row["started_ns"])
    _link(images)
    return images, set(paths).difference(image.path for image in images)


def end_with_tasks(images: list[Image], tasks: list[Row]) -> None:
    """A killed process cannot say how or when it ended. For a task, whoever waited for it can."""
    last = {image.row["pid"]: image.row for image in images}
    for task in tasks:
        row = last.get(task["pid"])
        if row and row["ending"] in (None, "unknown"):
            row["ending"] = "signal" if task["signal"] else "exit"
            row |= {key: task[key] for key in ("exit_code", "signal", "ended_ns")}


def _correct_ranks(images: list[Image]) -> None:
    """Where MPI and the launcher's variables differ, MPI is right, for all that had that rank."""
    corrected = {
        (image.launch, image.row["rank"]): image.world_rank
        for image in images
        if image.world_rank is not None and image.row["rank"] is not None
    }
    for image in images:
        if image.world_rank is not None:
            image.row["rank"] = image.world_rank
        else:
            image.row["rank"] = corrected.get((image.launch, image.row["rank"]), image.row["rank"])


def _number_spawned(images: list[Image]) -> None:
    """Each spawned process shares a number with its descendants. The run makes that a rank."""
    count = 0
    for image in images:
        inherited = image.parent.row.get("spawned") if image.parent else None
        if inherited is not None and not image.row["role"]:
            image.row["spawned"] = inherited
        elif image.is_spawned and not image.row["role"]:
            image.row["spawned"], count = count, count + 1


def assign_ranks(all_images: list[Image]) -> None:
    """For the images of one run, in order of their start."""
    _number_spawned(all_images)
    images = [image for image in all_images if "spawned" not in image.row]
    for image in all_images:
        image.row["rank"] = None
    launched = any(image.under_launcher and image.mpi_rank is not None for image in images)
    for image in images:
        if image.row["role"]:
            image.row["rank"] = None
        elif image.mpi_rank is not None:
            image.row["rank"] = image.mpi_rank
        else:
            # The script around an mpirun, and the helpers that it starts, are in no rank.
            image.row["rank"] = None if launched or image.launch else image.task or 0
    _correct_ranks(images)
