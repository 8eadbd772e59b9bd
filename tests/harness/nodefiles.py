"""Edits a node file before it is processed, for what this machine cannot produce."""

import shutil

from perflow.store import pending
from perflow.store.nodefile import NodeFile, NodeWriter
from perflow.store.paths import UserFolder
from perflow.tables.catalog import NODE_TABLES

DAY_S = 24 * 3600


def rewrite(path, change):
    """`change` gets each table's name and rows, and alters those in place."""
    tables = {name: NodeFile(path).rows(name) for name in NODE_TABLES}
    path.unlink()
    with path.open("wb") as file:
        writer = NodeWriter(file)
        for name, rows in tables.items():
            change(name, rows)
            writer.add_rows(name, rows)
        writer.finish()
        writer.close()


def add_copy(user, model, run_id, days_ago, stretch):
    """Of a node file: the same program, at another time, with its times stretched."""
    folder = UserFolder(user.own)
    path = pending.node_path(folder, run_id, "n1")
    path.parent.mkdir()
    shutil.copy(model, path)
    start_ns = []

    def change(table, rows):
        for row in rows:
            start_ns.append(row.get("started_ns"))
            for key, unit in (("started_ns", 1), ("ended_ns", 1), ("time_us", 1000)):
                if row.get(key):
                    since_ns = (row[key] * unit - start_ns[0]) * stretch
                    row[key] = (start_ns[0] - days_ago * DAY_S * 10**9 + since_ns) // unit
            for key in {"weight_us", "user_s", "system_s", "waiting_for_cpu_s"} & row.keys():
                row[key] = row[key] and row[key] * stretch
            if table == "step":
                row["run_id"] = run_id

    rewrite(path, change)
    pending.mark(folder, run_id, "n1")


def make_slowdown(user, apps):
    """Six runs, r0006 to r0001, a day apart. From r0003 on they take ten times as long."""
    user.profile(apps.frames, "recursion", 2)
    (original,) = user.own.glob("nodes/*/*")
    model = original.rename(user.folder / "model")
    for marker in user.own.glob("pending/*"):
        marker.unlink()
    for day, stretch in zip(range(6, 0, -1), (1, 1, 1, 10, 10, 10), strict=True):
        add_copy(user, model, f"r000{day}", day, stretch)
    return model
