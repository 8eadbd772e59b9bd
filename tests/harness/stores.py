"""Makes a user's tables into what the first release would have written."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from perflow.store import log


def as_released(folder, change=lambda table, rows: None):
    """Without checksums, notes or a copy of the log. `change` may alter each table's rows."""
    files = []
    for file in log.read(folder).files:
        path = folder.tables / file.name
        table = pq.ParquetFile(path).read()
        change(file.table, rows := table.to_pylist())
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path, compression="zstd")
        name, size, tail_crc32, *_ = log.describe(folder, file.name)
        files.append({"name": name, "bytes": size, "tail_crc32": tail_crc32})
    for path in (folder.log, folder.log_copy, folder.notes):
        shutil.rmtree(path, ignore_errors=True)
    folder.checked.unlink(missing_ok=True)
    folder.log.mkdir()
    entry = {"format": 1, "added": [file["name"] for file in files], "removed": [], "files": files}
    (folder.log / "0000000001.json").write_text(json.dumps(entry))
