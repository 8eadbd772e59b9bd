"""A few users' runs, made as copies of a real one with the figures that a test gives."""

import os
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

import perflow
from perflow.store import segments
from perflow.store.paths import UserFolder
from perflow.store.schema import from_rows
from perflow.store.tablefile import TableWriter
from perflow.tables.catalog import TABLES


def rows_of_only_run(store):
    with perflow.connect(store) as connection:
        found = {name: pa.table(connection.sql(f"from {name}")).to_pylist() for name in TABLES}
    return {name: rows for name, rows in found.items() if rows}


def copy_of(model, run_id, days_ago, *, finding=None, hosts=None, **columns):
    """`hosts` has each rank's node and useful seconds. `finding` is a kind and a cost."""
    tables = {name: [row | {"run_id": run_id} for row in rows] for name, rows in model.items()}
    began = datetime.fromtimestamp(time.time() - days_ago * 86400, UTC)
    tables["runs"][0] |= {"started_at": began, "stored_at": began, "tag": None} | columns
    tables["findings"] = []
    if finding:
        texts = {"message": f"It lost time to {finding[0]}.", "evidence": "", "next_step": ""}
        row = {"run_id": run_id, "kind": finding[0], "cost_s": finding[1], "ranks": []}
        tables["findings"] = [row | texts]
    for rank, (host, useful_s) in enumerate(hosts or ()):
        tables["runs"][0]["nodes"] = len(hosts)
        next(row for row in tables["ranks"] if row["rank"] == rank)["host"] = host
        next(row for row in tables["rank_verdicts"] if row["rank"] == rank)["useful_s"] = useful_s
    return tables


def publish(store, entry, copies):
    """In the folder of the user whose entry of /etc/passwd this is."""
    folder = UserFolder(store / entry.pw_name)
    with tempfile.TemporaryDirectory() as summary:
        for name in {name for copy in copies for name in copy}:
            rows = [row for copy in copies for row in copy.get(name, ())]
            with TableWriter(Path(summary, f"{name}.parquet"), TABLES[name]) as writer:
                writer.add(pa.Table.from_pylist(rows, from_rows(TABLES[name], []).schema))
        segments.publish(folder, Path(summary))
    for path in (folder.path, *folder.path.rglob("*")):
        os.chown(path, entry.pw_uid, store.stat().st_gid)
        path.chmod(0o2750 if path.is_dir() else 0o640)
