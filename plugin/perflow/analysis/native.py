"""Shows an interpreter's own frames, by giving the unfolded stacks the usual views' names."""

from perflow.analysis.query import Connection, execute
from perflow.analysis.runs import Run

_UNFOLDED = ("paths", "path_samples", "functions")
# These refer to the folded paths, so the unfolded runs have only CPU time.
_LEFT_OUT = (
    "wall_stacks",
    "path_times",
    "path_events",
    "path_waits",
    "function_events",
    "script_lines",
)


def unfold(connection: Connection, runs: list[Run]) -> None:
    for query in ("unfolded_paths", "unfolded_samples", "unfolded_functions"):
        execute(connection, query, runs=[run.run_id for run in runs])
    connection.execute("ALTER TABLE unfolded_paths DROP COLUMN frame_id")
    for view in (*_UNFOLDED, *_LEFT_OUT):
        rows = f"FROM folded_{view} WHERE run_id NOT IN (SELECT run_id FROM unfolded_paths)"
        rows += f" UNION ALL BY NAME FROM unfolded_{view}" if view in _UNFOLDED else ""
        connection.execute(f"ALTER VIEW {view} RENAME TO folded_{view}")
        connection.execute(f"CREATE TEMP VIEW {view} AS {rows}")
