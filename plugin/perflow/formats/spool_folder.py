"""`perflow import`: makes runs of what a runtime that was preloaded by hand left behind."""

import hashlib
import logging
import os
import re
import shlex
from collections import defaultdict
from pathlib import Path

from perflow.collect.binaries import BinaryArchiver, Copies, archiving_binaries
from perflow.collect.frames import FrameTable
from perflow.collect.host import host_facts
from perflow.collect.node import write_part
from perflow.collect.process_images import Image, read_images
from perflow.collect.step import derive_run_id
from perflow.errors import PerFlowError
from perflow.formats.addresses import AddressSpace
from perflow.formats.pflw import PflwStacks, read_libmap, read_pflw
from perflow.model.spool_layout import CONSTANTS
from perflow.store.nodefile import write_node
from perflow.store.paths import UserFolder
from perflow.store.schema import Row, from_rows
from perflow.tables.catalog import NODE_TABLES

logger = logging.getLogger(__name__)

_ADDRESS_MASK = (1 << CONSTANTS["ADDRESS_BITS"]) - 1


def _digest(path: Path) -> str:
    """Of the blocks that hold something, since a spool file is mostly holes."""
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        at = 0
        while True:
            try:
                at = file.seek(file.seek(at, os.SEEK_DATA) // 4096 * 4096)
            except OSError:
                return digest.hexdigest()
            block = file.read(4096)
            if block.count(0) < len(block):
                digest.update(b"%d:%b" % (at, block))
            at += 4096


def _executions(images: list[Image]) -> list[list[Image]]:
    """A folder may have been used again. Processes that overlap or are related ran together."""
    groups: list[list[Image]] = []
    members: set[Image] = set()
    ended_ns = 0
    for image in images:
        launched_along = bool(groups) and image.launch and image.launch == groups[-1][0].launch
        if not (image.row["started_ns"] <= ended_ns or image.parent in members or launched_along):
            groups.append([])
            members = set()
        groups[-1].append(image)
        members.add(image)
        ended_ns = max(ended_ns, image.row["ended_ns"])
    return groups


def _import_spools(archiver: BinaryArchiver, images: list[Image], lost: int) -> str:
    run_id = derive_run_id("import", *sorted(_digest(i.path) for i in images if i.path))
    by_host = defaultdict(list)
    for image in images:
        by_host[image.host].append(image)
    for host, members in by_host.items():
        facts = host_facts() if host == os.uname().nodename else {}
        facts |= {"run_id": run_id, "kind": "import", "host": host, "kernel": members[0].kernel}
        facts |= {"spec": members[0].spec, "lost_processes": lost}
        if members[0] is images[0]:
            facts["command"] = shlex.join(images[0].row["arguments"])
        write_part(archiver, facts, members, [])
        lost = 0
    return run_id


def _sample_rows(stacks: PflwStacks, space: AddressSpace, tree: FrameTable, hz: int) -> list[Row]:
    rows = []
    for stack in (stack for stack in stacks.stacks if stack.count):
        frame = 0
        # A return address may be past its function's end, so a caller is named by the byte before.
        leaf, *callers = stack.addresses or (0,)
        for address in (*(caller - 1 for caller in reversed(callers)), leaf):
            binary, offset = space.locate(address)
            frame = tree.frame(frame, tree.module(binary) if binary else 0, offset & _ADDRESS_MASK)
        # The format does not say whether a shorter stack is whole.
        status = CONSTANTS["STACK_TRUNCATED"] if len(stack.addresses) == stacks.max_depth else 0
        weight_us = round(stack.count * 1e6 / hz)
        rows.append(
            {"frame": frame, "status": status, "samples": stack.count, "weight_us": weight_us}
        )
    return rows


def _by_rank(paths: list[Path]) -> dict[int, Path]:
    ranks: dict[int, Path] = {}
    for path in paths:
        match = re.search(r"rank_(\d{1,9})$", path.stem, re.IGNORECASE)
        rank = int(match[1]) if match else 0
        if ranks.setdefault(rank, path) != path:
            raise PerFlowError(
                f"{ranks[rank]} and {path} are both rank {rank}. Import one at a time, or name "
                "each perflow_mpi_rank_<N>.pflw."
            )
    return dict(sorted(ranks.items()))


def _import_pflw(archiver: BinaryArchiver, paths: list[Path], maps: list[Path], hz: int) -> str:
    ranks = _by_rank(paths)
    libmaps = {str(path.with_suffix("")).lower(): path for path in maps}
    run_id = derive_run_id("pflw", hz, *(f"{rank}:{_digest(path)}" for rank, path in ranks.items()))
    tree = FrameTable(Copies())
    processes, samples, times = [], [], []
    for process, (rank, path) in enumerate(ranks.items()):
        logger.info("Reading %s", path)
        stacks = read_pflw(path)
        libmap = libmaps.get(str(path.with_suffix("")).lower())
        if not libmap:
            logger.warning("%s has no .libmap beside it, so its addresses have no names.", path)
        space = AddressSpace(read_libmap(libmap) if libmap else [], stacks.written_ns)
        for binary in space.binaries:
            tree.module(binary)
        programs = [b.path for b in space.binaries if not re.search(r"\.so\b|^\[", b.path)]
        processes.append({"process": process, "rank": rank, "exe": next(iter(programs), None)})
        rows = _sample_rows(stacks, space, tree, hz)
        samples.append(
            from_rows(
                NODE_TABLES["sample"], (row | {"process": process, "thread": 0} for row in rows)
            )
        )
        times.append(stacks.written_ns or path.stat().st_mtime_ns)
    with write_node(archiver.folder, run_id, "pflw") as node:
        step = {"run_id": run_id, "kind": "import", "requested_hz": hz, "events": []}
        node.add_rows("step", [step | {"started_ns": min(times)}])
        node.add_rows("process", processes)
        for table in samples:
            node.add("sample", table)
        archiver.offer(tree.sampled())
        tree.write(node, archiver)
    return run_id


def _files(paths: list[Path]) -> dict[str, list[Path]]:
    found = defaultdict(set)
    for path in paths:
        members = list(path.iterdir()) if path.is_dir() else [path]
        if not path.is_dir() and path.suffix.lower() in (".pflw", ".libmap"):
            members += [other for other in path.parent.iterdir() if other.stem == path.stem]
        for member in members:
            if member.is_file() and not member.name.startswith("."):
                found[member.suffix.lower()].add(member.absolute())
    return defaultdict(list, {suffix: sorted(members) for suffix, members in found.items()})


def import_files(folder: UserFolder, paths: list[Path], hz: int, binaries_cap: int) -> list[str]:
    """Spool files say the most, so .pflw files count only without them. Returns the runs' ids."""
    files = _files(paths)
    images, lost = read_images(files[".spool"])
    if not images and not files[".pflw"]:
        raise PerFlowError(
            f"there is no readable .spool or .pflw file in {', '.join(map(str, paths))}. Give the "
            "folder that PERFLOW_OUTPUT_DIR named, or .pflw files with their .libmap."
        )
    with archiving_binaries(folder.prepare(), binaries_cap) as archiver:
        if images:
            return [_import_spools(archiver, group, len(lost)) for group in _executions(images)]
        return [_import_pflw(archiver, files[".pflw"], files[".libmap"], hz)]
