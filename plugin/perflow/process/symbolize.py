"""The first stage: a name for each distinct address in a batch's node files."""

import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from perflow.config import site_config
from perflow.errors import DamagedFileError
from perflow.model.sums import column_of
from perflow.process.batch import Batch
from perflow.process.code_traits import Leaves, leaves_by_module, traits_by_address
from perflow.store import pending
from perflow.store.binaries import Shelf
from perflow.store.nodefile import NodeFile
from perflow.store.paths import UserFolder
from perflow.store.schema import from_rows
from perflow.store.tablefile import TableWriter
from perflow.symbols.resolver import Resolver
from perflow.tables.samples import NAMES, VARIABLES

logger = logging.getLogger(__name__)

NAMES_FILE, VARIABLES_FILE = "names.parquet", "variables.parquet"
_READERS = 2  # most of their time is Arrow's, outside Python's lock

_Binary = tuple[str, str | None]  # its path and its key
_Addresses = dict[_Binary, set[int]]


@dataclass
class _Wanted:
    """Addresses of code, of data, and of the code that is worth decoding."""

    code: _Addresses = field(default_factory=lambda: defaultdict(set))
    data: _Addresses = field(default_factory=lambda: defaultdict(set))
    leaves: dict[_Binary, Leaves] = field(default_factory=lambda: defaultdict(Leaves))

    def add(self, node: NodeFile) -> None:
        named = set(node.table("name")["module"].to_pylist())
        binaries = [row for row in node.rows("module") if row["module"] not in named]
        for addresses, table, prefix in ((self.code, "frame", ""), (self.data, "access", "data_")):
            for rows in node.batches(table):
                modules, offsets = (
                    column_of(rows, prefix + name) for name in ("module", "address")
                )
                for module in binaries:
                    if found := offsets[modules == module["module"]].tolist():
                        addresses[module["path"], module["binary"]].update(found)
        own = leaves_by_module(node)
        for module in binaries:
            known = self.leaves[module["path"], module["binary"]]
            known.hot |= own[module["module"]].hot
            known.in_kernel |= own[module["module"]].in_kernel

    def update(self, other: "_Wanted") -> None:
        for addresses, more in ((self.code, other.code), (self.data, other.data)):
            for binary, found in more.items():
                addresses[binary] |= found
        for binary, leaves in other.leaves.items():
            self.leaves[binary].hot |= leaves.hot
            self.leaves[binary].in_kernel |= leaves.in_kernel


def _wanted_by(folder: UserFolder, path: Path) -> _Wanted:
    """A damaged file is set aside, and wants nothing."""
    logger.info("Reading %s", path)
    wanted = _Wanted()
    try:
        node = NodeFile(path)
        with node.kept_open():
            node.verify()
            wanted.add(node)
    except FileNotFoundError:
        pass  # another process has set it aside
    except DamagedFileError as error:
        aside = pending.set_aside(folder, path)
        logger.warning("%s. It is set aside as %s.", str(error).rstrip("."), aside.name)
    return wanted


def _addresses(batch: Batch) -> _Wanted:
    wanted, paths = _Wanted(), [path for paths in batch.runs.values() for path in paths]
    readers = ThreadPoolExecutor(_READERS)
    try:
        for own in readers.map(partial(_wanted_by, batch.folder), paths):
            wanted.update(own)
    finally:
        readers.shutdown(cancel_futures=True)
    return wanted


def symbolize(batch: Batch, output: Path, *, may_download: bool = False) -> None:
    """Write the names into the folder `output`."""
    servers = None
    if may_download:
        from perflow.symbols.debuginfod import Debuginfod  # a slow import

        servers = Debuginfod(Shelf(batch.folder, int(site_config()["binaries_mb"]) << 20))
    output.mkdir(parents=True, exist_ok=True)
    addressed = _addresses(batch)
    code, data, leaves = addressed.code, addressed.data, addressed.leaves
    wanted = {binary: code[binary] for binary in (*code, *data)}
    with (
        TableWriter(output / NAMES_FILE, NAMES) as writer,
        TableWriter(output / VARIABLES_FILE, VARIABLES) as variables,
    ):
        for done, ((path, key), addresses) in enumerate(wanted.items(), 1):
            logger.info("Symbolizing %s (%d of %d)", path, done, len(wanted))
            with Resolver(batch.folder, path, key, servers) as resolver:
                binary = {"path": path, "binary": key, "readable": resolver.found_binary}
                traits = traits_by_address(resolver.code, leaves[path, key])
                rows = (
                    binary
                    | {"address": address}
                    | vars(resolver.locate(address))
                    | traits.get(address, {})
                    for address in sorted(addresses)
                )
                writer.add(from_rows(NAMES, rows))
                if accessed := data.get((path, key)):
                    found = (
                        {
                            "path": path,
                            "binary": key,
                            "start": s.start,
                            "size": s.size,
                            "name": s.name,
                        }
                        for s in resolver.variables(accessed)
                    )
                    variables.add(from_rows(VARIABLES, found))
