"""The first stage: a name for each distinct address in a batch's node files."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np

from perflow.config import site_config
from perflow.errors import DamagedFileError
from perflow.model.sums import column_of
from perflow.process.batch import Batch
from perflow.process.code_traits import Leaves, leaves_by_module, traits_by_address
from perflow.store import pending
from perflow.store.binaries import Shelf
from perflow.store.nodefile import NodeFile
from perflow.store.schema import from_rows
from perflow.store.tablefile import TableWriter
from perflow.symbols.debuginfod import Debuginfod
from perflow.symbols.resolver import Resolver
from perflow.tables.samples import NAMES, VARIABLES

logger = logging.getLogger(__name__)

NAMES_FILE, VARIABLES_FILE = "names.parquet", "variables.parquet"

_Binary = tuple[str, str | None]  # its path and its key
_Addresses = dict[_Binary, set[int]]


def _addresses(batch: Batch) -> tuple[_Addresses, _Addresses, dict[_Binary, Leaves]]:
    """Of code, of data, and of the code that is worth decoding."""
    leaves: dict[_Binary, Leaves] = defaultdict(Leaves)
    code: _Addresses = defaultdict(set)
    data: _Addresses = defaultdict(set)
    for path in (path for paths in batch.runs.values() for path in paths):
        logger.info("Reading %s", path)
        try:
            node = NodeFile(path)
            node.verify()
        except FileNotFoundError:
            continue  # another process has set it aside
        except DamagedFileError as error:
            aside = pending.set_aside(batch.folder, path)
            logger.warning("%s. It is set aside as %s.", str(error).rstrip("."), aside.name)
            continue
        named = set(node.table("name")["module"].to_pylist())
        binaries = [row for row in node.rows("module") if row["module"] not in named]
        for addresses, table, prefix in ((code, "frame", ""), (data, "access", "data_")):
            for rows in node.batches(table):
                modules, offsets = (
                    column_of(rows, prefix + name) for name in ("module", "address")
                )
                for module in binaries:
                    if found := np.unique(offsets[modules == module["module"]]).tolist():
                        addresses[module["path"], module["binary"]].update(found)
        own = leaves_by_module(node)
        for module in binaries:
            known = leaves[module["path"], module["binary"]]
            known.hot |= own[module["module"]].hot
            known.in_kernel |= own[module["module"]].in_kernel
    return code, data, leaves


def symbolize(batch: Batch, output: Path, *, may_download: bool = False) -> None:
    """Write the names into the folder `output`."""
    servers = None
    if may_download:
        servers = Debuginfod(Shelf(batch.folder, int(site_config()["binaries_mb"]) << 20))
    output.mkdir(parents=True, exist_ok=True)
    code, data, leaves = _addresses(batch)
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
