"""Edits a node file before it is processed, for what this machine cannot produce."""

from perflow.store.nodefile import NodeFile, NodeWriter
from perflow.store.schema import NODE_TABLES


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
