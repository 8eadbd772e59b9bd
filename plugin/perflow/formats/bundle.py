"""A whole run as one file: a zip of its tables, as Parquet, and a manifest."""

import hashlib
import json
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from perflow.analysis.query import Connection, arrow_batches
from perflow.analysis.runs import Run
from perflow.collect.step import derive_run_id
from perflow.errors import DamagedFileError
from perflow.store import notes, segments
from perflow.store.paths import UserFolder
from perflow.store.schema import FORMAT_VERSION, Row, arrow_schema, check_version, from_arrays
from perflow.store.tablefile import TableWriter
from perflow.tables.catalog import TABLES

_MANIFEST = "perflow.json"
_BATCH_ROWS = 1 << 17
# Several times what 100,000 ranks make.
_MOST_BYTES, _MOST_ROWS = 64 << 30, 2 * 10**9
_MOST_GROUP_BYTES = 1 << 30
# Those that its job id, which is another cluster's, would be mistaken for.
_FOREIGN = (
    "job_id",
    "array_job_id",
    "array_task_id",
    "het_job_id",
    "het_job_offset",
    "component_job_ids",
)
_NEVER_NULL = {
    "runs": "nodes nodes_reported ranks only_launched samples cpu_s unsymbolized_s omissions",
    "paths": "path_id frames modules category",
    "path_samples": "path_id samples cpu_s",
    "path_times": "path_id time_s width_s cpu_s",
    "functions": "function self_s total_s",
    "lines": "function self_s",
    "findings": "kind message cost_s evidence next_step",
}


def write_bundle(connection: Connection, run: Run, file: BinaryIO) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="perflow-") as name,
        zipfile.ZipFile(file, "w") as bundle,
    ):
        bundle.writestr(_MANIFEST, json.dumps({"format": FORMAT_VERSION, "run_id": run.run_id}))
        for table, columns in TABLES.items():
            path = Path(name, f"{table}.parquet")
            connection.execute(f"FROM {table} WHERE run_id = ?", [run.run_id])
            with TableWriter(path, columns) as writer:
                for batch in arrow_batches(connection) or ():
                    writer.add(pa.Table.from_batches([batch]).cast(arrow_schema(columns)))
            if path.exists():
                bundle.write(path, path.name)
                path.unlink()


def _batches(path: Path, table: str, changes: Row) -> Iterator[pa.Table]:
    """With our own columns and types, whatever the file has."""
    file = pq.ParquetFile(path)
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    if file.metadata.num_rows > (1 if table == "runs" else _MOST_ROWS) or any(
        group.total_byte_size > _MOST_GROUP_BYTES for group in groups
    ):
        raise ValueError(f"its table {table} is too large")
    for batch in file.iter_batches(_BATCH_ROWS):
        arrays: Row = {name: batch[name] for name in batch.schema.names if name in TABLES[table]}
        rows = from_arrays(TABLES[table], len(batch), arrays | changes)
        rows.validate(full=True)
        if any(rows[name].null_count for name in _NEVER_NULL.get(table, "").split()):
            raise ValueError(f"its table {table} lacks values")
        yield rows


def _unpack(bundle: zipfile.ZipFile, path: Path, summary: Path) -> str:
    if sum(member.file_size for member in bundle.infolist()) > _MOST_BYTES:
        raise ValueError(f"it holds over {_MOST_BYTES >> 30} GiB")
    with bundle.open(_MANIFEST) as manifest:
        check_version(json.loads(manifest.read(1 << 16))["format"], path)
    tables, digest = [t for t in TABLES if f"{t}.parquet" in bundle.namelist()], hashlib.sha256()
    for table in tables:
        with bundle.open(f"{table}.parquet") as source, open(summary / table, "w+b") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            digest.update(hashlib.file_digest(copy, "sha256").digest())
    run_id = derive_run_id("bundle", digest.hexdigest())
    own = {"kind": "shared", "parts": [[]], "node_bytes": 0, "stored_at": time.time_ns() // 1000}
    for table in tables:
        changes = {"run_id": run_id} | (own | dict.fromkeys(_FOREIGN) if table == "runs" else {})
        with TableWriter(summary / f"{table}.parquet", TABLES[table]) as writer:
            for rows in _batches(summary / table, table, changes):
                writer.add(rows)
    if not (summary / "runs.parquet").exists():
        raise ValueError("it has no run")
    return run_id


def import_bundle(folder: UserFolder, path: Path) -> str:
    with tempfile.TemporaryDirectory(prefix="perflow-") as name:
        try:
            with zipfile.ZipFile(path) as bundle:
                run_id = _unpack(bundle, path, Path(name))
        except (
            *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, pa.ArrowException),
            *(KeyError, TypeError, ValueError, OSError),
        ) as error:
            if isinstance(error, OSError) and error.filename:
                raise
            raise DamagedFileError(
                f"{path} is no whole .perflow file ({error}). Make it again with "
                "`perflow export --to perflow`."
            ) from None
        notes.unmark_deleted(folder, run_id)
        segments.publish(folder, Path(name))
    return run_id
