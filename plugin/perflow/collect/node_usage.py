"""The observer's intervals of the step on its node, divided among the step's runs."""

from collections import defaultdict

from perflow.collect.observation import Observation, plain_rows
from perflow.collect.process_images import Image
from perflow.store.schema import Row

_SUMMED = ("cpu_s", "bytes_read", "bytes_written")
# A process is stopped for a moment by each debugger and tracer.
_LEAST_SUSPENDED_S = 0.1


def usage_rows(
    observation: Observation, usage: list[list[float]], ended_ns: int | None
) -> list[Row]:
    """`usage` has each task's, as the kernel counted. The last interval takes what was not seen."""
    spool = observation.spool
    rows: list[Row] = [
        {
            "time_us": spool.unix_ns(record["began_ns"]) // 1000,
            "interval_s": (record["ended_ns"] - record["began_ns"]) / 1e9,
            **{key: record[key] for key in ("memory_bytes", "bytes_read", "bytes_written")},
            **{f"{key}_s": record[f"{key}_ns"] / 1e9 for key in ("cpu", "suspended", "stolen")},
        }
        for record in plain_rows(spool.table("node_usage"))
        if record["ended_ns"] > record["began_ns"]
    ]
    if not rows:
        return rows
    end_us = rows[-1]["time_us"] + round(rows[-1]["interval_s"] * 1e6)
    if ended_ns and not observation.saw_until(ended_ns):
        rows.append({"time_us": end_us, "interval_s": ended_ns / 1e9 - end_us / 1e6})
    elif rows[1:] and not rows[-1]["memory_bytes"]:  # its last look found the job gone
        last = rows.pop()
        rows[-1] |= {key: rows[-1][key] + last[key] for key in last.keys() - {"time_us"}}
    if usage:
        user_s, system_s, *moved = map(sum, zip(*usage, strict=True))
        for key, total in zip(_SUMMED, (user_s + system_s, *moved), strict=True):
            unseen = max(0, total - sum(row.get(key, 0) for row in rows))
            rows[-1][key] = rows[-1].get(key, 0) + unseen
    return rows


def by_launch(
    rows: list[Row], launches: dict[str | None, list[Image]]
) -> dict[str | None, list[Row]]:
    """An interval goes to an mpirun that ran in its middle, or else to the step's run."""
    own, *others = launches
    spans = {
        launch: [
            f(image.row[key] for image in launches[launch]) // 1000
            for f, key in ((min, "started_ns"), (max, "ended_ns"))
        ]
        for launch in others
    }
    shares = defaultdict(list)
    for row in rows:
        middle_us = row["time_us"] + row["interval_s"] * 1e6 / 2
        shares[next((k for k, (a, b) in spans.items() if a <= middle_us <= b), own)].append(row)
    return shares


def usage_facts(rows: list[Row], largest_process_bytes: int) -> Row:
    """Columns of a node file's `step`."""
    peaks = [row.get("memory_bytes") or 0 for row in rows]
    suspended_s, stolen_s, cpu_s = (
        sum(row.get(key, 0) for row in rows) for key in ("suspended_s", "stolen_s", "cpu_s")
    )
    return {
        "peak_memory_bytes": max([largest_process_bytes, *peaks]) or None,
        "suspended_s": suspended_s if suspended_s >= _LEAST_SUSPENDED_S else 0.0,
        "stolen_share": stolen_s / cpu_s if cpu_s else None,
    }
