"""Decides how a run ended, from its tasks, its processes and Slurm."""

from collections.abc import Iterable

from perflow.store.schema import Row

# An mpirun that ended this close to its step was ended by whatever ended the step.
_SAME_MOMENT_NS = 5 * 10**9


def _highest(rows: Iterable[Row], key: str) -> int | None:
    return max((row[key] for row in rows if row[key] is not None), default=None)


def _slurm_ending(steps: list[Row], mpirun: Row | None) -> str | None:
    for step in steps:
        if (
            mpirun
            and mpirun["ending"]
            and mpirun["ended_ns"] < (step["ended_ns"] or 0) - _SAME_MOMENT_NS
        ):
            continue
        if step["slurm_ending"]:
            return str(step["slurm_ending"])
        if step["oom_kills"]:
            return "OUT_OF_MEMORY"
    return None


def outcome(steps: list[Row], tasks: list[Row], processes: list[Row]) -> Row:
    """The state, exit_code, signal and clean_exit of `runs`."""
    mpirun = None if tasks else next((row for row in processes if row["role"] == "mpirun"), None)
    leaders = tasks or ([mpirun] if mpirun else [row for row in processes if row["parent"] is None])
    if not tasks:
        # Follow each through its execs, to the image that ended.
        last = {(row["host"], row["pid"]): row for row in processes}
        leaders = [last[row["host"], row["pid"]] for row in leaders if row["pid"]]
    if not tasks and any(row["ending"] == "unknown" for row in leaders):
        return {}  # it was seen from outside, and its script went on
    # Another profiler's samples do not say how a run ended.
    if not leaders or (processes and all(row["system_s"] is None for row in processes)):
        return {}
    signal = _highest(sorted(leaders, key=lambda row: row["ended_ns"] or 0)[:1], "signal")
    signal = signal or _highest(leaders, "signal")
    exit_code = _highest(leaders, "exit_code")
    vanished = not tasks and any(not row["ending"] for row in leaders)

    # A rank that dies under mpirun or a script is no task. It shows as a failure that it never saw.
    unended = any(row["rank"] is not None and not row["ending"] for row in processes)
    if exit_code and unended and not signal and 128 < exit_code < 128 + 32:
        signal = exit_code - 128
    clean = not (signal or vanished or (exit_code and unended))

    state = "COMPLETED" if clean and not exit_code else "FAILED"
    if state == "FAILED" or not mpirun:
        ending = _slurm_ending(steps, mpirun)
        # A task that exits with 0 as the job is cancelled has been cancelled too, but a job's end
        # also looks like that, so only a time limit overrides success.
        if ending and (state == "FAILED" or ending == "TIMEOUT"):
            state = ending
    return {"state": state, "exit_code": exit_code, "signal": signal, "clean_exit": clean}
